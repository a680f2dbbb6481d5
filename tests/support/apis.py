"""Each guarded API behind one face, so that a test can run on all of them."""

import json
from typing import NamedTuple

import pytest


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def events(response):
    """The JSON events of a streamed response."""
    lines = [line[6:] for line in response.content.split(b"\n") if line.startswith(b"data: ")]
    return [json.loads(line) for line in lines if line != b"[DONE]"]


class Api(NamedTuple):
    name: str
    path: str

    def body(self, messages, **fields):
        if self.name == "completions":
            return {"model": "m", "prompt": [message["content"] for message in messages], **fields}
        return {"model": "m", "input" if self.name == "responses" else "messages": messages, **fields}

    def tool_round(self, arguments, result):
        """A tool call and its result, in this API's form."""
        if self.name == "messages":
            return [
                assistant([{"type": "tool_use", "id": "t1", "name": "look", "input": arguments}]),
                user([{"type": "tool_result", "tool_use_id": "t1", "content": result}]),
            ]
        function = {"name": "look", "arguments": json.dumps(arguments)}
        if self.name == "responses":
            return [
                {"type": "function_call", "call_id": "t1", **function},
                {"type": "function_call_output", "call_id": "t1", "output": result},
            ]
        return [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "t1", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "t1", "content": result},
        ]

    def text_part(self, text):
        return {"type": "input_text" if self.name == "responses" else "text", "text": text}

    def image_part(self, data):
        url = f"data:image/png;base64,{data}"
        return {
            "chat": {"type": "image_url", "image_url": {"url": url}},
            "responses": {"type": "input_image", "image_url": url},
            "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        }[self.name]

    def file_part(self, data, media_type="text/plain"):
        file = {"filename": "notes", "file_data": f"data:{media_type};base64,{data}"}
        return {
            "chat": {"type": "file", "file": file},
            "responses": {"type": "input_file", **file},
            "messages": {"type": "document", "source": {"type": "base64", "media_type": media_type, "data": data}},
        }[self.name]

    def with_system(self, text, messages):
        if self.name == "chat":
            return self.body([{"role": "system", "content": text}, *messages])
        return self.body(messages, **{"instructions" if self.name == "responses" else "system": text})

    def reply(self, response):
        """The answer as a client would add it to its history."""
        whole = response.json()
        if self.name == "chat":
            return whole["choices"][0]["message"]
        return whole["output"][0] if self.name == "responses" else assistant(whole["content"])


CHAT = Api("chat", "/v1/chat/completions")
RESPONSES = Api("responses", "/v1/responses")
MESSAGES = Api("messages", "/v1/messages")
COMPLETIONS = Api("completions", "/v1/completions")
WITH_HISTORY = [CHAT, RESPONSES, MESSAGES]
ALL = [*WITH_HISTORY, COMPLETIONS]

every_api = pytest.mark.parametrize("api", ALL, ids=lambda api: api.name)
apis_with_history = pytest.mark.parametrize("api", WITH_HISTORY, ids=lambda api: api.name)


def decision(response):
    return response.headers["x-watchman-decision"]


def ask(client, api, messages, headers=None, **fields):
    """Send a history, or one user message."""
    history = [user(messages)] if isinstance(messages, str) else messages
    return client.post(api.path, json=api.body(history, **fields), headers=headers)


def verdict(*arguments, **fields):
    return decision(ask(*arguments, **fields))
