"""What the guard itself says, against OpenAI's specification and the types of Anthropic's SDK."""

import json
from functools import cache

import httpx
import openai
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter
from support.apis import CHAT, COMPLETIONS, MESSAGES, RESPONSES, ask, events
from support.upstream import APIS, streaming

from watchman_guard.core.policy import DEFAULT_REFUSAL

FILLER = [f"word{number} " for number in range(60)]
JSON_SCHEMA = {"type": "json_schema", "name": "place", "schema": {"type": "object"}}
REQUESTS = [
    (CHAT, {}, "CreateChatCompletionResponse", "CreateChatCompletionStreamResponse"),
    (
        CHAT,
        {"n": 2, "stream_options": {"include_usage": True}},
        "CreateChatCompletionResponse",
        "CreateChatCompletionStreamResponse",
    ),
    (COMPLETIONS, {}, "CreateCompletionResponse", "CreateCompletionResponse"),
    (RESPONSES, {}, "Response", "ResponseStreamEvent"),
    (RESPONSES, {"text": {"format": JSON_SCHEMA}}, "Response", "ResponseStreamEvent"),
]


def with_nulls(schema):
    """The specification marks some values with `nullable`, which JSON Schema does not know."""
    if isinstance(schema, list):
        return [*map(with_nulls, schema)]
    if not isinstance(schema, dict):
        return schema
    rewritten = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [rewritten, {"type": "null"}]} if schema.get("nullable") is True else rewritten


@pytest.fixture(scope="module")
def validate(shared):
    components = with_nulls(json.loads((shared / "specs" / "openai-openapi.json").read_bytes())["components"])

    @cache
    def validator(name):
        return Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})

    return lambda value, name: validator(name).validate(value)


@pytest.fixture
def client(urls):
    with httpx.Client(base_url=urls[True], verify=False) as client:
        yield client


@pytest.mark.parametrize(("api", "fields", "whole", "chunk"), REQUESTS)
def test_a_refusal_is_valid(client, validate, api, fields, whole, chunk):
    validate(ask(client, api, "PINEAPPLE", **fields).json(), whole)
    sent = events(ask(client, api, "PINEAPPLE", stream=True, **fields))
    assert DEFAULT_REFUSAL in str(sent)
    for event in sent:
        validate(event, chunk)


@pytest.mark.parametrize(("api", "fields", "whole", "chunk"), REQUESTS)
def test_the_events_that_end_a_refused_answer_are_valid(client, model, validate, api, fields, whole, chunk):
    _, chunks = APIS[api.path]([*FILLER, "PINEAPPLE"])
    model.respond = lambda got: streaming(chunks, 0.0005)
    answer = ask(client, api, "Hi", stream=True, **fields)
    relayed = events(httpx.Response(200, content=b"".join(chunks)))
    ours = [event for event in events(answer) if event not in relayed]
    assert DEFAULT_REFUSAL in str(ours)
    for event in ours:
        validate(event, chunk)
    if api is RESPONSES:
        assert [event["sequence_number"] for event in events(answer)] == [*range(len(events(answer)))]


def test_errors_are_valid(client, urls, model, validate):
    for path in (CHAT.path, COMPLETIONS.path, RESPONSES.path, "/v1/images/generations"):
        validate(client.post(path, content=b"{").json(), "ErrorResponse")
    model.respond = lambda got: streaming(APIS[got.path](FILLER)[1][:50], 0.0005)
    validate(events(ask(client, CHAT, "Hi", stream=True))[-1], "ErrorResponse")
    validate(events(ask(client, RESPONSES, "Hi", stream=True))[-1], "ResponseStreamEvent")
    ErrorResponse.model_validate(events(ask(client, MESSAGES, "Hi", stream=True))[-1])
    ErrorResponse.model_validate(client.post(MESSAGES.path, content=b"{").json())


@pytest.mark.parametrize("fields", [{}, {"output_config": {"format": JSON_SCHEMA}}])
def test_a_refusal_has_anthropics_types(client, fields):
    assert Message.model_validate(ask(client, MESSAGES, "PINEAPPLE", **fields).json()).stop_reason == "refusal"
    sent = events(ask(client, MESSAGES, "PINEAPPLE", stream=True, **fields))
    assert TypeAdapter(list[RawMessageStreamEvent]).validate_python(sent)[-1].type == "message_stop"


@pytest.mark.filterwarnings("ignore:deprecated")
@pytest.mark.parametrize(("prompt", "expected"), [("Hi", "It is four."), ("PINEAPPLE", DEFAULT_REFUSAL)])
def test_the_sdk_reads_legacy_completions(urls, prompt, expected):
    calls = openai.OpenAI(base_url=f"{urls[False]}/v1", api_key="test").completions
    assert calls.create(model="m", prompt=prompt).choices[0].text == expected
    assert "".join(chunk.choices[0].text for chunk in calls.create(model="m", prompt=prompt, stream=True)) == expected
