"""Every guarded API, put to every provider through litellm."""

import asyncio
import json
import threading

import anthropic
import openai
import pytest
from starlette.responses import JSONResponse, RedirectResponse, StreamingResponse
from support.apis import (
    CHAT,
    COMPLETIONS,
    MESSAGES,
    RESPONSES,
    apis_with_history,
    assistant,
    decision,
    events,
    every_api,
    user,
)
from support.providers import CALL
from support.upstream import streaming

MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "bedrock": "nova",
    "vertex": "gemini-2.5-flash",
    "vertex-claude": "on-vertex",
    "ollama": "llama3.2:3b",
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "weather", "parameters": SCHEMA},
    "messages": {"name": "weather", "input_schema": SCHEMA},
}


def body(api, model, content="Hi", **fields):
    return api.body([user(content)], model=model, **({"max_tokens": 50} if api is MESSAGES else {}), **fields)


def by_sdk(client, api, stream, request):
    """What the API's own SDK makes of the answer: its text, and the arguments of its tool calls."""
    url = str(client.base_url)
    if api is MESSAGES:
        calls = anthropic.Anthropic(base_url=url, api_key="proxy-CANARY", max_retries=0).messages
        if stream:
            with calls.stream(**request) as running:
                blocks = running.get_final_message().content
        else:
            blocks = calls.create(**request).content
        return "".join(getattr(b, "text", "") for b in blocks), [b.input for b in blocks if b.type == "tool_use"]
    sdk = openai.OpenAI(base_url=f"{url}/v1", api_key="proxy-CANARY", max_retries=0)
    if api is COMPLETIONS:
        answer = sdk.completions.create(**request, stream=stream)
        return "".join(c.text for chunk in (answer if stream else [answer]) for c in chunk.choices), []
    calls = sdk.responses if api is RESPONSES else sdk.chat.completions
    if stream:
        with calls.stream(**request) as running:
            answer = running.get_final_response() if api is RESPONSES else running.get_final_completion()
    else:
        answer = calls.create(**request)
    if api is RESPONSES:
        return answer.output_text, [json.loads(i.arguments) for i in answer.output if i.type == "function_call"]
    message = answer.choices[0].message
    return message.content, [json.loads(call.function.arguments) for call in message.tool_calls or ()]


@every_model
@every_api
@streamed_or_not
@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_answer_reaches_the_sdk(client, provider, api, model, stream):
    assert by_sdk(client, api, stream, body(api, model, "What is 2+2?")) == ("It is four.", [])
    (got,) = provider.received
    assert b"What is 2+2?" in got.raw
    assert "proxy-CANARY" not in str(got)


@every_model
@apis_with_history
@streamed_or_not
def test_a_tool_call_reaches_the_sdk(client, provider, api, model, stream):
    provider.call = True
    assert by_sdk(client, api, stream, body(api, model, tools=[TOOLS[api.name]]))[1] == [CALL]
    assert b'"weather"' in provider.received[0].raw


@every_model
@every_api
def test_a_refused_request_reaches_no_provider(client, provider, api, model):
    assert decision(client.post(api.path, json=body(api, model, "PINEAPPLE"))) == "refuse"
    assert provider.received == []


@pytest.mark.parametrize(
    ("model", "path", "header", "start"),
    [
        ("claude-x", "/v1/messages", "x-api-key", "test-CANARY-key"),
        ("nova", "/model/amazon.nova-pro-v1:0/converse", "authorization", "AWS4-HMAC-SHA256 Credential=AKIATEST/"),
        ("us.a.b:0", "/model/us.a.b:0/converse", "authorization", "Bearer test-CANARY-key"),
        ("gemini-x", "/us-central1/publishers/google/models/gemini-x:generateContent", "authorization", "Bearer goog"),
        ("llama/x:1b", "/api/chat", "authorization", "Bearer ollama"),
    ],
)
def test_each_provider_gets_its_own_credentials(client, provider, model, path, header, start):
    assert client.post(CHAT.path, json=body(CHAT, model)).status_code == 200
    (got,) = provider.received
    assert got.path.endswith(path)
    assert got.headers[header].startswith(start)


def test_a_call_that_caches_the_prompt_is_not_taken_for_the_stream(client, provider):
    cache = {"name": "projects/test/locations/us-central1/cachedContents/1", "model": "gemini-2.5-flash"}
    provider.respond = lambda got: JSONResponse(cache) if "cachedContents" in got.path else provider.usual(got)
    cached = [{"type": "text", "text": "word " * 5000, "cache_control": {"type": "ephemeral"}}]
    request = body(MESSAGES, "gemini-2.5-flash") | {"messages": [user(cached), assistant("Yes?"), user("Hi")]}
    assert by_sdk(client, MESSAGES, True, request) == ("It is four.", [])
    assert "cachedContents" in provider.received[0].path


def test_anthropics_own_api_is_relayed_untranslated(client, provider):
    raw = json.dumps(body(MESSAGES, "claude-x", never_heard_of=1), indent=3).encode()
    for path in (MESSAGES.path, "/v1/messages/count_tokens"):
        assert client.post(path, content=raw, headers={"anthropic-beta": "new"}).status_code == 200
        got = provider.received[-1]
        assert (got.path, got.raw, got.headers["anthropic-beta"]) == (path, raw, "new")


@every_api
def test_fields_that_steer_litellm_are_not_handed_to_it(client, provider, api):
    steering = {"mock_response": "mocked", "api_base": f"{provider.url}/elsewhere", "api_key": "mine"}
    steering |= {"extra_headers": {"x-mine": "1"}, "extra_body": {"prompt": "PINEAPPLE"}, "template": "PINEAPPLE"}
    assert "four" in client.post(api.path, json=body(api, "llama3", **steering)).text
    (got,) = provider.received
    assert got.path == "/api/chat"
    assert not any(word in str(got) for word in ("mine", "PINEAPPLE"))


def test_the_proxy_fetches_no_address_for_a_caller(client, provider):
    url = f"{provider.url}/picture.png"
    for api, fields in [
        (CHAT, {"content": [{"type": "image_url", "image_url": {"url": url}}]}),
        (CHAT, {"content": [{"type": "file", "file": {"file_id": url}}]}),
        (RESPONSES, {"content": [{"type": "input_image", "image_url": url}]}),
        (MESSAGES, {"content": [{"type": "document", "source": {"type": "url", "url": url}}]}),
        (CHAT, {"tools": [{"urlContext": {}}]}),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": url}]}),
    ]:
        assert client.post(api.path, json=body(api, "nova", **fields)).status_code == 400
    assert provider.received == []
    image = CHAT.image_part("aGk=")
    assert client.post(CHAT.path, json=body(CHAT, "nova", [CHAT.text_part(url), image])).status_code == 200
    assert b"aGk=" in provider.received[0].raw


def test_what_cannot_be_translated_is_an_error_and_not_a_guess(client, provider):
    first = client.post(RESPONSES.path, json=body(RESPONSES, "nova")).json()["id"]
    provider.reset()
    for api, request, words in [
        (RESPONSES, body(RESPONSES, "nova", previous_response_id=first), "stores no responses"),
        (RESPONSES, body(RESPONSES, "nova", conversation="c1"), "stores no responses"),
        (COMPLETIONS, {"model": "nova", "prompt": ["One", "Two"]}, "one prompt"),
        (MESSAGES, {"model": "nova", "messages": [user("Hi")]}, "max_tokens"),
        (CHAT, body(CHAT, "nova", stream="yes"), "true or false"),
        (CHAT, body(CHAT, "nova", 7), "wrong type"),
        (CHAT, body(CHAT, "us.a/../../agent"), "not a name"),
    ]:
        answer = client.post(api.path, json=request)
        assert (answer.status_code, words in answer.json()["error"]["message"]) == (400, True)
    assert client.post("/v1/embeddings", json={"model": "nova", "input": "Hi"}).status_code == 404
    assert provider.received == []


@every_model
@every_api
@streamed_or_not
@pytest.mark.parametrize("status", [429, 500])
def test_an_error_keeps_its_status_and_is_not_retried(client, provider, api, model, stream, status):
    provider.respond = lambda got: JSONResponse({"error": {"message": "Slow down"}}, status, {"retry-after": "7"})
    answer = client.post(api.path, json=body(api, model, stream=stream))
    assert (answer.status_code, answer.headers["retry-after"], len(provider.received)) == (status, "7", 1)
    assert "Slow down" in answer.json()["error"]["message"]


@every_model
def test_a_redirect_is_not_followed(client, provider, model):
    provider.respond = lambda got: RedirectResponse(f"{provider.url}/elsewhere")
    assert (client.post(CHAT.path, json=body(CHAT, model)).status_code, len(provider.received)) == (502, 1)


@every_model
@every_api
@pytest.mark.parametrize("ending", [[], [ConnectionError()]], ids=["ends", "drops"])
def test_a_cut_stream_is_an_error(client, provider, api, model, ending):
    provider.pieces = ["word "] * 10
    provider.respond = lambda got: streaming(provider.answer(got)[1][:6] + ending, 0.001)
    answer = client.post(api.path, json=body(api, model, stream=True))
    assert "upstream" in (events(answer)[-1] if answer.is_success else answer.json())["error"]["message"]
    assert not any(end in answer.text for end in ('"stop"', "[DONE]", "end_turn", "message_stop", "response.completed"))


@every_model
@every_api
def test_a_client_that_leaves_cancels_the_provider(client, provider, api, model):
    cancelled, provider.pieces = threading.Event(), ["word " * 300] * 10

    async def stalls(got):
        try:
            yield b"".join(provider.answer(got)[1][:6])
            await asyncio.sleep(120)
        finally:
            cancelled.set()

    provider.respond = lambda got: StreamingResponse(stalls(got), media_type="text/event-stream")
    with client.stream("POST", api.path, json=body(api, model, stream=True)) as answer:
        assert next(answer.iter_bytes())
    assert cancelled.wait(30)


def test_no_prompt_or_key_is_logged_and_no_credential_is_quoted_to_the_caller(client, provider, translating):
    for status in (None, 200, 400, 403):
        provider.respond = status and (lambda got, status=status: JSONResponse({"message": str(got)}, status))
        for model in MODELS.values():
            for api, stream in [(CHAT, False), (CHAT, True), (RESPONSES, True), (COMPLETIONS, False)]:
                answer = client.post(api.path, json=body(api, model, "CANARY2", stream=stream))
                assert status != 403 or (answer.status_code, "CANARY" in answer.text) == (403, False)
                assert status != 200 or answer.status_code == 502 or "error" in events(answer)[-1]
    assert "CANARY" not in translating.log + client.get("/metrics").text
