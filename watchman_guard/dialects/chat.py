"""OpenAI's /v1/chat/completions. Conversation files and the library use its messages too."""

from typing import Any

from watchman_guard.core.message import Message
from watchman_guard.core.state import Fragment
from watchman_guard.dialects import choices
from watchman_guard.dialects.base import Json, Stream, list_under, member, objects, openai_error, role_of
from watchman_guard.dialects.content import read_content

NAME = "chat"
HISTORY = "messages"
USER_FIELDS: tuple[str, ...] = ("prediction", "documents", "chat_template", "chat_template_kwargs", "prompt", "input")
SYSTEM_FIELDS: tuple[str, ...] = ("tools", "functions", "response_format")
FINISHED = choices.FINISHED
error = openai_error
stream_error = choices.stream_error


def items(body: Json) -> list[Any]:
    return list_under(body, HISTORY)


def read(item: Any) -> Message:
    role = role_of(item)
    if len(item) == 2 and isinstance(text := item.get("content"), str):
        return Message(role, (Fragment(text, role),), False, role == "tool")
    return read_content(item, role)._replace(answers_tools=role == "tool")


def answer(response: Json) -> list[Message]:
    return [read_content(choice.get("message"), "assistant") for choice in objects(response.get("choices"))]


def completion(body: Json, text: str, identifier: str, *, refused: bool = False) -> Json:
    """A whole answer. A refusal ends with `stop`, because `content_filter` makes the SDK's parsers raise."""
    choice = {"message": _message(text, refused), "logprobs": None, "finish_reason": "stop"}
    return choices.envelope(body, "chat.completion", f"chatcmpl-{identifier}") | {
        "choices": [{"index": index, **choice} for index in choices.indexes(body)],
        "usage": choices.NO_USAGE,
    }


def refusal(body: Json, text: str, identifier: str) -> Json:
    return completion(body, text, identifier, refused=True)


def stream(body: Json, identifier: str, *, refused: bool = True) -> Stream:
    """With `refused` off, `refuse` streams an ordinary answer."""
    # The JavaScript SDK parses a stream's content against the schema, even beside a refusal, and raises on prose.
    muted = {"content": None} if refused and member(body.get("response_format"), "type") == "json_schema" else {}

    def ending(text: str) -> list[Json]:
        return [
            {"delta": _message(text, refused) | muted, "finish_reason": None},
            {"delta": {}, "finish_reason": "stop"},
        ]

    head = choices.envelope(body, "chat.completion.chunk", f"chatcmpl-{identifier}")
    return choices.ChoiceStream(body, head, ending)


def _message(text: str, refused: bool) -> Json:
    return {"role": "assistant", "content": text, "refusal": text if refused else None}
