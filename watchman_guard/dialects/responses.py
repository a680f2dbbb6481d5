"""OpenAI's /v1/responses, where the provider can hold the history."""

import re
import time
from collections.abc import Iterator
from typing import Any

from watchman_guard.core.message import Message
from watchman_guard.dialects import sse
from watchman_guard.dialects.base import (
    OUR_IDS,
    Json,
    Stream,
    is_json_format,
    member,
    model_of,
    objects,
    openai_error,
    role_of,
)
from watchman_guard.dialects.content import read_content
from watchman_guard.errors import BadRequest, WatchmanError

NAME = "responses"
HISTORY = "input"
PREVIOUS = "previous_response_id"
USER_FIELDS: tuple[str, ...] = ("prompt", "messages", "previous_input_messages")
SYSTEM_FIELDS: tuple[str, ...] = ("instructions", "tools", "text")
FINISHED = re.compile(rb'"type":\s*"(?:response\.(?:completed|incomplete|failed)|error)"')
error = openai_error

_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


def items(body: Json) -> list[Any]:
    given = body.get(HISTORY)
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list | None):
        raise BadRequest("`input` must be a string or a list of items")
    return given or []


def read(item: Any) -> Message:
    if not isinstance(item, dict):
        raise BadRequest("each item of `input` must be an object")
    kind, identifier = item.get("type"), str(item.get("id"))
    if identifier.startswith(f"msg_{OUR_IDS}"):
        return Message("assistant", is_refusal=True)
    if kind == "item_reference" or (kind is None and "role" not in item and "id" in item):
        return read_content(item, "assistant")._replace(reference=identifier)
    if kind in (None, "message"):
        return read_content(item, role_of(item))
    if str(kind).endswith(("_output", "_response")):
        return read_content(item, "tool")._replace(answers_tools=True)
    return read_content(item, "assistant")


def answer(response: Json) -> list[Message]:
    return [read_content(item, "assistant") for item in objects(response.get("output"))]


def refusal(body: Json, text: str, identifier: str) -> Json:
    # A text part is what chat clients show. Where JSON was asked for, the SDK would try to parse it.
    part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    message = {"id": f"msg_{identifier}", "type": "message", "role": "assistant", "status": "completed"}
    return {
        "id": f"resp_{identifier}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": model_of(body),
        "output": [message | {"content": [{"type": "refusal", "refusal": text} if _wants_json(body) else part]}],
        "usage": _USAGE,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "metadata": {},
        **dict.fromkeys(("error", "incomplete_details", "instructions", "temperature", "top_p")),
    }


def stream(body: Json, identifier: str) -> Stream:
    return _ResponseStream(body, identifier)


def stream_error(cause: WatchmanError, /) -> bytes:
    # The `error` member is not in the specification, but it is what makes the SDKs raise.
    event = {"type": "error", "code": cause.code, "message": str(cause), "param": None, "sequence_number": 0}
    return sse.encode(event | error(cause), "error")


def previous(body: Json) -> str | None:
    if not isinstance(identifier := body.get(PREVIOUS), str | None):
        raise BadRequest(f"`{PREVIOUS}` must be a string")
    return identifier or None


def conversation(body: Json) -> Any:
    return member(body.get("conversation"), "id") or body.get("conversation")


def is_stored(body: Json) -> bool:
    return body.get("store") is not False or bool(body.get("conversation") or body.get("background"))


def stored_ids(response: Json) -> list[str]:
    """The ids by which a later request can bring `response`, or a part of it, before the model."""
    named = [response, *objects(response.get("output"))]
    return list(dict.fromkeys(each["id"] for each in named if isinstance(each.get("id"), str)))


def _wants_json(body: Json) -> bool:
    return is_json_format(member(body.get("text"), "format"))


class _ResponseStream:
    def __init__(self, body: Json, identifier: str) -> None:
        self._body, self._identifier = body, identifier
        self._response_id: str | None = None
        self._events = self._items = 0
        self._unfinished: dict[str, Json] = {}
        self.indivisible = _wants_json(body)

    def text(self, event: Json) -> Iterator[tuple[str, str]]:
        kind = str(event.get("type"))
        self.indivisible |= member(event.get("item"), "call_id") is not None
        if isinstance(delta := event.get("delta"), str):
            if kind != "response.audio.delta":
                yield f"{kind}/{event.get('output_index')}/{event.get('content_index')}", delta
        elif kind.endswith((".done", ".added")):
            # These repeat the deltas, or bring text that had none.
            yield f"{kind}/{event.get('output_index')}", read_content(event, "assistant").text + "\n"

    def delivered(self, event: Json) -> None:
        self._events += 1
        if event.get("type") == "response.output_item.added" and isinstance(item := event.get("item"), dict):
            self._unfinished[str(event.get("output_index"))] = {"output_index": self._items, "item": item}
            self._items += 1
        elif event.get("type") == "response.output_item.done":
            self._unfinished.pop(str(event.get("output_index")), None)
        self._response_id = member(event.get("response"), "id") or self._response_id

    def refuse(self, text: str) -> bytes:
        response = refusal(self._body, text, self._identifier)
        response["id"] = self._response_id or response["id"]
        opening = {"response": response | {"status": "in_progress", "output": []}}
        events = [] if self._response_id else [("created", opening), ("in_progress", opening)]
        for added in self._unfinished.values():  # The SDK raises if a response completes while an item is open.
            events.append(("output_item.done", added | {"item": added["item"] | {"status": "incomplete"}}))
        events += [*self._message_events(response["output"][0], text), ("completed", {"response": response})]
        return b"".join(
            sse.encode({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
            for number, (name, fields) in enumerate(events, self._events)
        )

    def _message_events(self, item: Json, text: str) -> list[tuple[str, Json]]:
        part = item["content"][0]
        field, extra = ("refusal", {}) if part["type"] == "refusal" else ("text", {"logprobs": list[Json]()})
        slot = {"output_index": self._items}
        place = slot | {"item_id": item["id"], "content_index": 0}
        return [
            ("output_item.added", slot | {"item": item | {"status": "in_progress", "content": []}}),
            ("content_part.added", place | {"part": part | {field: ""}}),
            (f"{part['type']}.delta", place | extra | {"delta": text}),
            (f"{part['type']}.done", place | extra | {field: text}),
            ("content_part.done", place | {"part": part}),
            ("output_item.done", slot | {"item": item}),
        ]
