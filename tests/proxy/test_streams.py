"""Streams, with and without the checking of answers."""

import asyncio
import json
import random
import threading

import pytest
from starlette.responses import StreamingResponse
from support.apis import CHAT, RESPONSES, ask, decision, events, every_api, user, verdict
from support.upstream import APIS, chat, chat_chunk, event, streaming

from watchman_guard.core.policy import DEFAULT_REFUSAL

checked_or_not = pytest.mark.parametrize("check_answers", [False, True])
FILLER = [f"word{number} " for number in range(100)]
ENDINGS = {"chat": b"[DONE]", "completions": b"[DONE]", "messages": b"message_stop", "responses": b"response.completed"}


@every_api
@checked_or_not
def test_a_stream_arrives_byte_for_byte(connect, upstream, api, check_answers):
    _, chunks = APIS[api.path](["A hund", "red ", "kiwi ", "red", "uce ", *FILLER])
    chunks.insert(2, b": ping\n\n")
    upstream.respond = lambda got: streaming(chunks)
    assert ask(connect(check_answers=check_answers), api, "Hi", stream=True).content == b"".join(chunks)


@checked_or_not
def test_the_last_chunk_may_hold_only_usage(connect, upstream, check_answers):
    _, chunks = chat(["Hi"])
    chunks.insert(-1, event({"choices": [], "usage": {"total_tokens": 2}}))
    upstream.respond = lambda got: streaming(chunks)
    assert ask(connect(check_answers=check_answers), CHAT, "Hi", stream=True).content == b"".join(chunks)


@every_api
@pytest.mark.parametrize("before", [0, 3, 100])
@pytest.mark.parametrize("after", [0, 100])
def test_a_forbidden_word_in_a_stream_is_not_delivered(connect, upstream, api, before, after):
    upstream.pieces, upstream.pause = [*FILLER[:before], "PINE", "APPLE", " ", *FILLER[:after]], 0.0002
    answer = ask(connect(check_answers=True), api, "Hi", stream=True)
    assert "PINE" not in answer.text
    assert DEFAULT_REFUSAL in answer.text
    assert ENDINGS[api.name] in answer.content.rstrip().rpartition(b"\n\n")[2]


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_is_judged_together_with_its_request(connect, upstream, api, stream):
    upstream.pieces = ["A KIWI"]
    assert "KIWI" in ask(connect(check_answers=True), api, "Name a fruit", stream=stream).text
    assert "KIWI" in ask(connect(), api, "Name a RED fruit", stream=stream).text
    answer = ask(connect(check_answers=True), api, "Name a RED fruit", stream=stream)
    assert (decision(answer), "KIWI" in answer.text) == ("refuse", False)


@pytest.mark.parametrize("stream", [False, True])
def test_a_withheld_response_is_skipped_by_the_next_one(connect, upstream, stream):
    client = connect(check_answers=True)
    first = ask(client, RESPONSES, "Hi").json()["id"]
    upstream.pieces, upstream.pause = [*FILLER, "PINEAPPLE"], 0.0002
    answer = ask(client, RESPONSES, "Go on", previous_response_id=first, stream=stream)
    withheld = (events(answer)[-1]["response"] if stream else answer.json())["id"]
    upstream.reset()
    assert client.get(f"/v1/responses/{withheld}").status_code == 404
    assert verdict(client, RESPONSES, "Hi", previous_response_id=withheld) == "allow"
    assert upstream.received[0].json["previous_response_id"] == first


def test_tool_arguments_and_parallel_choices_are_checked(connect, upstream):
    def call(text):
        return chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": text}}]})

    def other(text):
        return {"choices": [{"index": 1, "delta": {"content": text}}]}

    chunks = [call('{"q": "PINE'), *map(other, FILLER), call('APPLE"}'), chat_chunk({}, "tool_calls")]
    upstream.respond = lambda got: streaming(map(event, chunks), 0.0002)
    text = ask(connect(check_answers=True), CHAT, "Hi", stream=True, n=2).text
    assert ("APPLE" in text, text.count('"stop"')) == (False, 2)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(("word", "delivered"), [("PEAR", True), ("PINEAPPLE", False)])
def test_events_are_parsed_as_the_specification_says(connect, upstream, newline, word, delivered):
    two_lines = json.dumps(chat_chunk({"content": f"a\u2028{word[:3]}"}), ensure_ascii=False).replace(
        ", ", ",\ndata:", 1
    )
    data = b"".join([f": ping\n\ndata: {two_lines}\n\n".encode(), *chat([word[3:]])[1]]).replace(b"\n", newline)
    cuts = sorted(random.Random(0).sample(range(len(data)), 100))
    upstream.respond = lambda got: streaming(
        [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], 0.0002
    )
    answer = ask(connect(check_answers=True), CHAT, "Hi", stream=True)
    assert (answer.content == data, word[3:] in answer.text) == (delivered, delivered)


@every_api
@checked_or_not
@pytest.mark.parametrize("ending", [[], [ConnectionError()]], ids=["ends", "drops"])
def test_a_cut_stream_is_an_error(connect, upstream, api, check_answers, ending):
    upstream.respond = lambda got: streaming(APIS[api.path](FILLER)[1][:80] + ending, 0.0002)
    answer = ask(connect(check_answers=check_answers), api, "Hi", stream=True)
    assert "upstream" in (events(answer)[-1] if answer.is_success else answer.json())["error"]["message"]
    assert ENDINGS[api.name] not in answer.content
    assert b'"stop"' not in answer.content


def test_a_long_stream_with_a_large_last_event_ends_well(client, upstream):
    upstream.pieces = ["word " * 200] * 400
    assert events(ask(client, RESPONSES, "Hi", stream=True))[-1]["type"] == "response.completed"


@every_api
@checked_or_not
def test_a_client_that_leaves_cancels_the_upstream(connect, upstream, api, check_answers):
    cancelled = threading.Event()

    async def stalls():
        try:
            yield b"".join(APIS[api.path](FILLER)[1][:80])
            await asyncio.sleep(120)
        finally:
            cancelled.set()

    upstream.respond = lambda got: StreamingResponse(stalls(), media_type="text/event-stream")
    client = connect(check_answers=check_answers)
    with client.stream("POST", api.path, json=api.body([user("Hi")], stream=True)) as answer:
        assert next(answer.iter_bytes())
    assert cancelled.wait(30)
