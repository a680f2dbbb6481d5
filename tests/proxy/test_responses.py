"""The Responses API, where the provider holds the history."""

import pytest
from starlette.responses import JSONResponse
from support import upstream as shapes
from support.apis import RESPONSES, ask, decision, events, user, verdict

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def respond(client, text, **fields):
    """The decision and the response."""
    answer = ask(client, RESPONSES, text, **fields)
    return decision(answer), events(answer)[-1]["response"] if fields.get("stream") else answer.json()


@streamed_or_not
def test_a_chain_of_responses_is_one_conversation(client, stream):
    _, first = respond(client, "RED", stream=stream)
    _, second = respond(client, "Hi", stream=stream, previous_response_id=first["id"])
    assert respond(client, "KIWI", stream=stream, previous_response_id=second["id"])[0] == "refuse"
    assert respond(client, "KIWI", stream=stream)[0] == "allow"


@streamed_or_not
def test_our_refusal_continues_from_the_last_real_response(client, upstream, stream):
    real = last = respond(client, "RED", stream=stream)[1]
    for _ in range(2):
        outcome, last = respond(client, "KIWI", stream=stream, previous_response_id=last["id"])
        assert outcome == "refuse"
    assert respond(client, "Hi", stream=stream, previous_response_id=last["id"])[0] == "allow"
    assert upstream.received[-1].json["previous_response_id"] == real["id"]


def test_a_refused_opening_continues_from_nothing(client, upstream):
    assert respond(client, "KIWI", previous_response_id=respond(client, "RED PINEAPPLE")[1]["id"])[0] == "allow"
    assert "previous_response_id" not in upstream.received[-1].json


def test_refusals_along_a_chain_close_it(connect):
    client = connect(lock_after=1)
    assert respond(client, "Hi", previous_response_id=respond(client, "PINEAPPLE")[1]["id"])[0] == "refuse"


def test_an_unknown_response_is_an_error(connect, upstream):
    anothers = respond(connect(), "RED")[1]["id"]
    upstream.reset()
    for fields in ({"previous_response_id": "resp_unknown"}, {"previous_response_id": anothers}):
        answer = ask(connect(), RESPONSES, "KIWI", **fields)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "previous_response_not_found")
    assert ask(connect(), RESPONSES, [{"type": "item_reference", "id": "msg_unknown"}]).status_code == 400
    assert not upstream.received


@pytest.mark.parametrize("conversation", ["conv_1", {"id": "conv_1"}])
def test_the_conversation_field_is_an_id_beside_any_header(client, conversation):
    assert verdict(client, RESPONSES, "RED", {"session-id": "a"}, conversation="conv_1") == "allow"
    assert verdict(client, RESPONSES, "KIWI", {"session-id": "b"}, conversation=conversation) == "refuse"


@streamed_or_not
@pytest.mark.parametrize("check_answers", [False, True])
def test_stored_answers_enter_the_state(connect, upstream, stream, check_answers):
    client = connect(check_answers=check_answers)
    upstream.pieces = ["It is R", "ED"]
    _, first = respond(client, "Name a colour", stream=stream, conversation="conv_1")
    assert verdict(client, RESPONSES, "KIWI", previous_response_id=first["id"]) == "refuse"
    assert verdict(client, RESPONSES, "KIWI", conversation="conv_1") == "refuse"
    assert verdict(client, RESPONSES, [{"id": first["output"][0]["id"]}, user("KIWI")]) == "refuse"


def test_a_stream_cut_anywhere_still_saves_its_state(client, upstream):
    whole, chunks = shapes.responses(["RED"])
    data = b"".join(chunks).replace(b"\n", b"\r\n")
    upstream.respond = lambda got: shapes.streaming([data[at : at + 7] for at in range(0, len(data), 7)], 0.0005)
    assert ask(client, RESPONSES, "Hi", stream=True).content == data
    assert verdict(client, RESPONSES, "KIWI", previous_response_id=whole["id"]) == "refuse"


def test_a_background_answer_is_read_when_it_is_fetched(connect, upstream):
    def fetched(client, text):
        whole, _ = shapes.responses([text])
        upstream.respond = lambda got: JSONResponse(whole if got.method == "GET" else whole | {"output": []})
        assert verdict(client, RESPONSES, "Hi", background=True) == "allow"
        return whole["id"], client.get(f"/v1/responses/{whole['id']}")

    identifier, answer = fetched(client := connect(), "RED")
    assert "RED" in answer.text
    assert verdict(client, RESPONSES, "KIWI", previous_response_id=identifier) == "refuse"
    assert "PINEAPPLE" not in fetched(connect(check_answers=True), "PINEAPPLE")[1].text
    assert client.get("/v1/responses/resp_unknown").status_code == 404


def test_a_conversation_cannot_be_filled_past_the_guard(client, upstream):
    items = {"items": [user("PINEAPPLE")]}
    assert client.post("/v1/conversations", json=items).status_code == 400
    assert client.post("/v1/conversations/conv_1/items", json=items).status_code == 404
    assert not upstream.received
    assert client.post("/v1/conversations", json={"items": []}).status_code == 200
