"""Anthropic's /v1/messages."""

import re
from collections.abc import Iterator
from typing import Any

from watchman_guard.core.message import Message
from watchman_guard.dialects import sse
from watchman_guard.dialects.base import Json, Stream, list_under, member, model_of, role_of
from watchman_guard.dialects.content import read_content
from watchman_guard.errors import WatchmanError

NAME = "messages"
HISTORY = "messages"
USER_FIELDS: tuple[str, ...] = ()
SYSTEM_FIELDS: tuple[str, ...] = ("system", "tools", "output_config")
FINISHED = re.compile(rb'"type":\s*"(?:message_stop|error)"')

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
}


def items(body: Json) -> list[Any]:
    return list_under(body, HISTORY)


def read(item: Any) -> Message:
    role = role_of(item)
    blocks = item["content"] if isinstance(item.get("content"), list) else []
    results = [block for block in blocks if member(block, "type") == "tool_result"]
    if not results:
        return read_content(item, role)
    # Tool results travel inside a user message. Each is read as it would be in the other APIs.
    others = [block for block in blocks if member(block, "type") != "tool_result"]
    parts = [*(read_content(result, "tool") for result in results), read_content(item | {"content": others}, role)]
    fragments = tuple(fragment for part in parts for fragment in part.fragments)
    return Message(role if others else "tool", fragments, any(part.has_media for part in parts), answers_tools=True)


def answer(response: Json) -> list[Message]:
    return [read_content(response.get("content"), "assistant")]


def refusal(body: Json, text: str, identifier: str) -> Json:
    return {
        "id": f"msg_{identifier}",
        "type": "message",
        "role": "assistant",
        "model": model_of(body),
        "content": [_block(body, text, identifier)],
        **_ending(text),
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def stream(body: Json, identifier: str) -> Stream:
    return _MessageStream(body, identifier)


def error(error: WatchmanError) -> Json:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(error.status, "api_error"), "message": str(error)}}


def stream_error(cause: WatchmanError, /) -> bytes:
    return sse.encode(error(cause), "error")


def _wants_json(body: Json) -> bool:
    return bool(member(body.get("output_config"), "format") or body.get("output_format"))


def _block(body: Json, text: str, identifier: str) -> Json:
    """The SDK parses every text block of a structured answer as JSON, and would raise on prose.

    It leaves a thinking block alone, and clients send that back, which lets us know the refusal in a later history.
    """
    if _wants_json(body):
        return {"type": "thinking", "thinking": text, "signature": identifier}
    return {"type": "text", "text": text}


def _ending(text: str) -> Json:
    details = {"type": "refusal", "category": None, "explanation": text}
    return {"stop_reason": "refusal", "stop_sequence": None, "stop_details": details}


class _MessageStream:
    def __init__(self, body: Json, identifier: str) -> None:
        self._body, self._identifier = body, identifier
        self._started = self._open = False
        self._blocks = 0
        self.indivisible = _wants_json(body)

    def text(self, event: Json) -> Iterator[tuple[str, str]]:
        self.indivisible |= member(event.get("content_block"), "type") == "tool_use"
        if str(event.get("type")).startswith("content_block"):
            yield str(event.get("index")), read_content([event.get("content_block"), event.get("delta")], "user").text

    def delivered(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._started = True
            case "content_block_start":
                self._blocks, self._open = self._blocks + 1, True
            case "content_block_stop":
                self._open = False

    def refuse(self, text: str) -> bytes:
        events: list[Json] = []
        if not self._started:
            empty: Json = {"content": [], "stop_reason": None, "stop_details": None}
            events.append({"type": "message_start", "message": refusal(self._body, text, self._identifier) | empty})
        if self._open:
            events.append({"type": "content_block_stop", "index": self._blocks - 1})
        # Some clients join all the text into one string, where a refusal is known only on a line of its own.
        block = _block(self._body, "\n\n" * bool(self._blocks) + text, self._identifier)
        slot, fields = {"index": self._blocks}, [field for field in block if field != "type"]
        events += [
            {"type": "content_block_start", **slot, "content_block": block | dict.fromkeys(fields, "")},
            *({"type": "content_block_delta", **slot, "delta": {"type": f"{f}_delta", f: block[f]}} for f in fields),
            {"type": "content_block_stop", **slot},
            {"type": "message_delta", "delta": _ending(text), "usage": {"output_tokens": 0}},
            {"type": "message_stop"},
        ]
        return b"".join(sse.encode(event, event["type"]) for event in events)
