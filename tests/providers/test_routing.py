"""The file of upstreams, and who gets which request and which key."""

import gzip
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml
from starlette.responses import JSONResponse
from support.apis import CHAT, RESPONSES, ask, every_api, user, verdict
from support.providers import documented
from support.servers import free_port, serving
from support.upstream import Upstream

from watchman_guard.errors import ConfigError
from watchman_guard.proxy.app import Proxy
from watchman_guard.proxy.providers.config import load_upstreams
from watchman_guard.proxy.settings import Settings


@pytest.fixture(scope="module")
def servers():
    first, second = Upstream(), Upstream()
    with serving(first, lifespan="off") as first.url, serving(second, lifespan="off") as second.url:
        yield first, second


@pytest.fixture
def pair(servers):
    for server in servers:
        server.reset()
    return servers


@pytest.fixture
def routed(pair, tmp_path, smallest_policy, monkeypatch):
    """A client of a proxy that sends `a-*` to the first server and `b-*` to the second, with these changes to each."""
    monkeypatch.setenv("TEST_PROVIDER_KEY", "held-key\n")

    def start(first=None, second=None, keys=()):
        upstreams = [
            {"models": ["a-*"], "url": f"{pair[0].url}/v1", **(first or {})},
            {"models": ["b-*"], "url": f"{pair[1].url}/v1", **(second or {})},
        ]
        (path := tmp_path / "upstreams.yaml").write_text(yaml.safe_dump({"version": 1, "upstreams": upstreams}))
        url = stack.enter_context(serving(Proxy(Settings(upstreams=path, policy=smallest_policy, proxy_keys=keys))))
        return stack.enter_context(httpx.Client(base_url=url, headers={"authorization": "Bearer mine"}, verify=False))

    with ExitStack() as stack:
        yield start


def keys(server):
    return [got.headers.get("authorization") for got in server.received]


@every_api
def test_the_model_chooses_the_upstream_and_the_bytes_are_kept(routed, pair, api):
    client = routed()
    for server, model in zip(pair, ["a-1", "b-1"], strict=True):
        sent = ask(client, api, "Hi", model=model, never_heard_of=1).request.content
        assert [got.raw for got in server.received] == [sent]
    answer = ask(client, api, "Hi", model="c-1")
    assert (answer.status_code, "no upstream" in answer.json()["error"]["message"]) == (404, True)


def test_one_state_spans_the_upstreams(routed):
    client, named = routed(), {"x-watchman-conversation": "c"}
    assert verdict(client, CHAT, "RED", named, model="a-1") == "allow"
    assert verdict(client, RESPONSES, "KIWI", named, model="b-1") == "refuse"


def test_a_model_can_be_renamed_even_in_a_compressed_request(routed, pair):
    data = gzip.compress(b'{"model": "b-1", "input": "Hi"}')
    routed(second={"model": "real"}).post("/v1/embeddings", content=data, headers={"content-encoding": "gzip"})
    (got,) = pair[1].received
    assert (got.json, "content-encoding" in got.headers) == ({"model": "real", "input": "Hi"}, False)


def test_a_model_that_is_no_name_is_an_error(routed, pair):
    client = routed()
    for fields in ({"model": 7}, {"model": "a-1", "Model": "other"}, {"model": "a-" * 1000}):
        assert client.post(CHAT.path, json={"messages": [user("Hi")], **fields}).status_code == 400
    assert pair[0].received == []


@pytest.mark.parametrize(
    ("first", "proxy_keys", "sent"),
    [({"pass_key": True}, (), "Bearer mine"), ({"api_key_env": "TEST_PROVIDER_KEY"}, ("mine",), "Bearer held-key")],
)
def test_a_key_goes_only_to_the_upstream_that_is_meant_to_get_it(routed, pair, first, proxy_keys, sent):
    client = routed(first, keys=proxy_keys)
    for model in ("a-1", "b-1"):
        ask(client, CHAT, "Hi", model=model)
    client.get("/v1/models")
    assert (keys(pair[0]), keys(pair[1])) == ([sent, sent], [None, None])


def test_a_key_that_could_be_for_either_upstream_goes_to_neither(routed, pair):
    routed({"pass_key": True}, {"pass_key": True}).get("/v1/models")
    assert keys(pair[0]) + keys(pair[1]) == [None, None]


def test_a_callers_own_key_is_used_for_a_translated_provider(routed, pair, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-callers")
    client = routed({"provider": "anthropic", "pass_key": True})
    assert ask(client, CHAT, "Hi", model="a-1").status_code == 200
    for key in ("", "os.environ/ANTHROPIC_API_KEY"):
        assert ask(client, CHAT, "Hi", {"authorization": key}, model="a-1").status_code == 401
    assert [got.headers["x-api-key"] for got in pair[0].received] == ["mine"]


def test_models_are_listed_under_the_upstream_that_would_get_them(routed, pair):
    for server in pair:
        server.respond = lambda got: JSONResponse({"data": [{"id": name} for name in ("a-1", "b-1", "c-1")]})
    client = routed({"models": ["a-*", "fast"]})
    assert [model["id"] for model in client.get("/v1/models").json()["data"]] == ["fast", "a-1", "b-1"]
    assert client.get("/v1/models/b-1").json()["object"] == "model"
    assert client.get("/v1/models/c-1").status_code == 404
    client = routed({"url": f"http://127.0.0.1:{free_port()}/v1"})
    assert [model["id"] for model in client.get("/v1/models").json()["data"]] == ["b-1"]


def test_a_stored_response_is_found_at_the_upstream_that_holds_it(routed, pair):
    client = routed()
    stored = ask(client, RESPONSES, "Hi", model="b-1").json()
    pair[0].respond, pair[1].respond = (lambda got: JSONResponse({}, 404)), (lambda got: JSONResponse(stored))
    for method in ("GET", "DELETE"):
        assert client.request(method, f"/v1/responses/{stored['id']}").json() == stored
    assert client.post("/v1/moderations", json={"input": "Hello"}).status_code == 404
    assert "Hello" not in pair[1].everything


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version: 2\nupstreams: [{models: a, url: 'http://h'}]", "line 1: version"),
        ("upstreams: []", "at least 1"),
        ("upstreams:\n- models: a\n  uri: x", "line 3: unknown key 'uri'"),
        ("upstreams:\n- models: a", "needs `url`"),
        ("upstreams:\n- models: a\n  url: h:8000", "line 3: .*base URL"),
        ("upstreams:\n- models: a\n  provider: antropic", "line 3: .*'anthropic'"),
        ("upstreams:\n- {models: a, provider: anthropic}", "needs `api_key_env`"),
        ("upstreams:\n- {models: a, provider: vertex, region: r}", "needs `project`"),
        ("upstreams:\n- {models: a, provider: ollama, pass_key: true}", "only for the provider"),
        ("upstreams:\n- {models: a, provider: ollama, api_key_env: sk-CANARY}", "no such variable is set$"),
        ("upstreams:\n- {models: '*', provider: ollama}\n- {models: a, provider: ollama}", "line 3: .*earlier"),
        ("upstreams:\n- {models: a, provider: bedrock, region: r}", "needs --proxy-key"),
        ("upstreams:\n- {models: a, url: 'http://h', api_key_env: PATH}", "needs --proxy-key"),
    ],
)
def test_a_wrong_file_is_an_error_that_names_the_cause(tmp_path, text, words):
    (path := tmp_path / "upstreams.yaml").write_text(text)
    with pytest.raises(ConfigError, match=words) as raised:
        load_upstreams(path, has_proxy_keys=False)
    assert "CANARY" not in str(raised.value)


def test_the_proxys_key_is_never_passed_on(routed):
    with pytest.raises(ConfigError, match="give away"):
        routed({"pass_key": True}, keys=("mine",))


def test_litellm_is_imported_only_for_a_provider_that_needs_it(tmp_path, smallest_policy):
    (path := tmp_path / "upstreams.yaml").write_text("upstreams: [{models: a, url: 'http://127.0.0.1:1/v1'}]")
    program = (
        "import sys; from watchman_guard.proxy.app import Proxy, Settings\n"
        "Proxy(Settings(upstreams=sys.argv[1], policy=sys.argv[2])); print('litellm' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path, smallest_policy]).strip() == b"False"


def test_the_file_in_the_manual_is_valid(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "test")
    (path := tmp_path / "upstreams.yaml").write_text(yaml.safe_dump(documented("providers.md")[0]))
    upstreams = load_upstreams(path, has_proxy_keys=True)
    models = ["gpt-5", "claude-sonnet-4-5", "nova", "gemini-2.5-flash", "llama3.2"]
    assert [next(each for each in upstreams if each.serves(model)) for model in models] == upstreams
