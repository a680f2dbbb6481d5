"""LiteLLM's generic guardrail API: POST /beta/litellm_basic_guardrail_api. It needs no litellm here."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from watchman_guard.core.message import Message
from watchman_guard.dialects import chat
from watchman_guard.dialects.base import Json, member
from watchman_guard.dialects.content import read_content
from watchman_guard.errors import BadRequest
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Caller, Question
from watchman_guard.proxy.identity import credential, identify

NAME = "litellm"
PATH = "/beta/litellm_basic_guardrail_api"

_WITHHELD = "[present]"  # What LiteLLM sends for a header whose value it keeps back.
# An older LiteLLM may ignore the history that we send back, and so hand the model what we took out unjudged.
_REWRITES_SINCE = (1, 108)


def caller_of(key_hash: Any, headers: Any, body: Json, conversation: Any = None) -> Caller:
    """Each of LiteLLM's virtual keys is a tenant. The ids are those that its client sent."""
    sent = headers.items() if isinstance(headers, dict) else ()
    named = {str(name).lower().encode(): str(value).encode() for name, value in sent if value != _WITHHELD}
    return identify(named, body, conversation)._replace(credential=f"litellm\n{key_hash or ''}")


def question(headers: Mapping[bytes, bytes], body: Json) -> Question:
    about, rows, texts = body.get("request_data"), _list(body, "structured_messages"), _list(body, "texts")
    if body.get("input_type") not in ("request", "response"):
        raise BadRequest("`input_type` must be `request` or `response`")
    user = {"user": member(about, "user_api_key_end_user_id")}
    caller = caller_of(member(about, "user_api_key_hash"), body.get("request_headers"), user)
    caller = caller._replace(credential=f"{credential(headers)}\n{caller.credential}")
    images = [{"image_url": image} for image in _list(body, "images")]
    if body["input_type"] == "response":
        parts = [*texts, *_list(body, "tool_calls")]
        return Question((), chat.read, caller, [read_content(part, "assistant") for part in parts])
    if not rows:
        return Question(
            [
                {"role": "user", "content": part}
                for part in [*texts, *_list(body, "tool_calls"), *filter(None, [images])]
            ],
            _read_as_it_stands,
            caller,
        )
    # LiteLLM builds the rows by translating the request, which can lose text that the model will still get.
    in_rows = set(_strings(rows))
    lost = [read_content(text, "user") for text in texts if isinstance(text, str) and text not in in_rows]
    version = tuple(map(int, re.findall(r"\d{1,6}", str(body.get("litellm_version")))[:2]))
    return Question(rows, chat.read if version >= _REWRITES_SINCE else _read_as_it_stands, caller, lost)


def verdict(asked: Question, decision: Decision) -> Json:
    if not decision.allowed:
        return {"action": "BLOCKED", "blocked_reason": decision.refusal}
    if len(decision.messages) == len(asked.items):
        return {"action": "NONE"}
    return {"action": "GUARDRAIL_INTERVENED", "structured_messages": decision.messages}


def _read_as_it_stands(item: Any) -> Message:
    """With no message read as the assistant's, none is known as a refusal, so all are judged and none is dropped."""
    message = chat.read(item)
    return message._replace(role="tool") if message.role == "assistant" else message


def _list(body: Json, field: str) -> list[Any]:
    if not isinstance(value := body.get(field), list | None):
        raise BadRequest(f"`{field}` must be a list")
    return value or []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
