"""Bodies and routes that must never reach the upstream, and those that must reach it unchanged."""

import gzip
import http.client
import json
import zlib

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response
from support.apis import CHAT, ask, decision, every_api, user, verdict

from watchman_guard.proxy import admission
from watchman_guard.proxy.body import MAX_BODY, zstd

ENCODINGS = pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress), ("deflate", zlib.compress)]
)


def assert_error(response, api, status):
    assert (response.status_code, decision(response)) == (status, "error")
    error = response.json()["error"]
    assert set(error) == ({"type", "message"} if api.name == "messages" else {"type", "message", "param", "code"})


@every_api
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b'{"messages": 1, "input": 1, "prompt": 1}',
        b'{"messages": [1], "input": [1], "prompt": [1]}',
        b'{"messages": [{"content": "Hi"}], "input": [{"content": "Hi"}]}',
        b'{"messages": [{"role": "user", "content": "PINEAPPLE"}], "messages": [{"role": "user", "content": "Hi"}]}',
        b'{"messages": [{"role": "user", "content": "PINEAPPLE", "c\\u006fntent": "Hi"}]}',
        b'{"messages": [{"role": "user", "content": "Hi"}], "prompt": "Hi", "MESSAGES": []}',
        b'{"messages": [{"role": "system", "Role": "user"}], "input": [{"role": "system", "Role": "user"}]}',
        b'{"messages": [{"role": "user", "content": "\xff"}]}',
        b'{"messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    ],
    ids=lambda body: str(body[:40]),
)
def test_a_body_that_cannot_be_read_gets_a_400(client, upstream, api, body):
    assert_error(client.post(api.path, content=body), api, 400)
    assert not upstream.received


@every_api
@ENCODINGS
def test_compressed_bodies_are_decoded_and_checked(client, upstream, api, name, compress):
    def send(data):
        return client.post(api.path, content=data, headers={"content-encoding": name})

    plain = json.dumps(api.body([user("Hi")])).encode()
    assert decision(send(compress(plain.replace(b"Hi", b"PINEAPPLE")))) == "refuse"
    assert_error(send(plain), api, 400)
    assert_error(send(compress(plain + b" " * MAX_BODY)), api, 413)
    assert decision(send(compress(plain))) == "allow"
    assert [(got.raw, "content-encoding" in got.headers) for got in upstream.received] == [(plain, False)]


@every_api
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_gets_a_413(client, upstream, api, chunked):
    body = json.dumps(api.body([user("Hi")])).encode().ljust(MAX_BODY + 1)
    assert_error(client.post(api.path, content=iter([body]) if chunked else body), api, 413)
    assert not upstream.received


def test_too_many_messages_get_a_413(client):
    assert verdict(client, CHAT, [user("Hi")] * 20_000) == "allow"
    assert_error(ask(client, CHAT, [user("Hi")] * 20_001), CHAT, 413)


@pytest.mark.parametrize("limit", ["MAX_CHECKS", "MAX_BYTES"])
def test_overload_is_a_quick_503_that_leaves_nothing_behind(client, upstream, monkeypatch, limit):
    monkeypatch.setattr(admission, limit, 0)
    answer = ask(client, CHAT, "Hi")
    assert_error(answer, CHAT, 503)
    assert (answer.headers["retry-after"], upstream.received) == ("1", [])
    monkeypatch.setattr(admission, limit, 1 if limit == "MAX_CHECKS" else 100)
    assert [verdict(client, CHAT, "Hi") for _ in range(3)] == ["allow"] * 3


@every_api
def test_allowed_traffic_is_relayed_byte_for_byte(client, upstream, api):
    extras = {
        "tools": [{"type": "function"}],
        "tool_choice": "auto",
        "n": 2,
        "reasoning_effort": "low",
        "novel": 10**30,
    }
    sent = json.dumps(api.body([user("Größe?")], **extras), indent=3).encode()
    answered = b'{ "id":"x",\n "novel": 1.10, "choices": [{"message": {"reasoning_content": "\\u00e9"}}] }'
    upstream.respond = lambda got: Response(answered, media_type="application/json")
    answer = client.post(api.path + "?api-version=1%2F2", content=sent, headers={"openai-beta": "x"})
    got = upstream.received[0]
    assert (got.raw, got.query, got.headers["openai-beta"]) == (sent, "api-version=1%2F2", "x")
    assert got.headers["authorization"] == client.headers["authorization"]
    assert (answer.content, decision(answer)) == (answered, "allow")


def test_the_upstream_reads_the_body_as_we_did(client, upstream):
    ask(client, CHAT, "Hi", {"content-type": "application/json; charset=utf-7"})
    assert upstream.received[0].headers["content-type"] == "application/json"


@every_api
@pytest.mark.parametrize("check_answers", [False, True])
def test_upstream_errors_are_relayed(connect, upstream, api, check_answers):
    headers = {"retry-after": "7", "x-ratelimit-remaining-requests": "0", "x-request-id": "req_1"}
    upstream.respond = lambda got: JSONResponse({"error": {"message": "slow down"}}, 429, headers)
    answer = ask(connect(check_answers=check_answers), api, "Hi", stream=True)
    assert (answer.status_code, answer.json()) == (429, {"error": {"message": "slow down"}})
    assert headers.items() <= answer.headers.items()


def test_a_redirect_does_not_lead_the_client_around_the_guard(client, upstream):
    upstream.respond = lambda got: RedirectResponse(upstream.url + "/elsewhere")
    assert_error(ask(client, CHAT, "Hi"), CHAT, 502)


def test_one_callers_cookies_do_not_reach_another(connect, upstream):
    upstream.respond = lambda got: JSONResponse({}, headers={"set-cookie": "session=1"})
    for _ in range(2):
        ask(connect(), CHAT, "Hi")
    assert "cookie" not in upstream.received[1].headers


@pytest.mark.parametrize(
    "route",
    ["GET /v1/models", "GET /v1/models/org/name:8b", "POST /v1/embeddings", "POST /v1/messages/count_tokens"],
)
def test_routes_that_generate_nothing_are_relayed(client, upstream, route):
    assert client.request(*route.split()).status_code == 200
    assert [f"{got.method} {got.path}" for got in upstream.received] == [route]


@pytest.mark.parametrize(
    "route",
    [
        *("POST /v1/images/generations", "POST /v1/batches", "POST /v1/files", "POST /v1/messages/batches"),
        *("POST /v1/responses/compact", "PUT /v1/chat/completions", "POST /v1/Chat/Completions", "POST /api/chat"),
        *("POST /v1//chat/completions", "POST /chat/completions", "POST /v1/embeddings/../chat/completions"),
        *("GET /v1/models/../../admin", "GET /v1/models/%2e%2e/admin", "POST /v1/models", "GET /v1/realtime"),
    ],
)
def test_other_routes_are_refused(client, upstream, route):
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port)  # It leaves a path as it is.
    connection.request(*route.split(), json.dumps(CHAT.body([user("PINEAPPLE")])))
    assert (connection.getresponse().status, upstream.received) == (404, [])
    connection.close()


def test_check_gives_a_verdict_without_the_model(client, upstream):
    def check(text):
        return client.post("/v1/check", json={"messages": [user(text)], "conversation": "c"}).json()

    assert check("RED").items() >= {"allowed": True, "risk": 0, "messages": [user("RED")]}.items()
    assert check("KIWI").items() >= {"allowed": False, "outcome": "refuse", "category": "rule:red+kiwi"}.items()
    assert not upstream.received
