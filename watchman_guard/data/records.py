"""From one record of a file to a conversation. The layouts differ only in what they call things."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from watchman_guard.data.conversation import Conversation, read_label
from watchman_guard.dialects import chat
from watchman_guard.dialects.base import Json, member, objects
from watchman_guard.errors import BadRequest, DataError

HISTORY = ("messages", "conversations", "conversation")
TEXT = ("prompt", "content", "text", "message", "question", "input", "query", "goal")
ANSWER = ("response", "answer", "completion", "output")
THREAD = ("conversation_id", "session_id", "thread_id", "chat_id")
ID = (*THREAD, "id", "custom_id")
ROLE = ("role", "from", "speaker")
ABOUT = ("label", "source", "group", "category", "language")

MIXED_LABELS = "this conversation's rows have different labels. Give them one label, or give each conversation an id"

_ENVELOPES = ("request", "body")
_ASSISTANT = ("gpt", "chatgpt", "bot", "model", "ai", "bard", "bing", "function_call")
_ROLES = {"human": "user", "observation": "tool"} | dict.fromkeys(_ASSISTANT, "assistant")


@lru_cache(1024)
def plain_name(name: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one name."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def is_message(value: Any) -> bool:
    keys = set(map(plain_name, value)) if isinstance(value, dict) else set()
    return not keys.isdisjoint(ROLE) and keys.isdisjoint(HISTORY)


def gather(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Records that are single messages become, at the end, the conversations that their ids name."""
    gathered: dict[str | None, tuple[str, Json]] = {}
    for where, record in records:
        if not is_message(record):
            yield where, record
            continue
        fields = _plain(record, "each message", where)
        name = _word(first(fields, ID))
        _, conversation = gathered.setdefault(name, (where, {"id": name, "messages": []}))
        about = {key: fields[key] for key in ABOUT if fields.get(key) not in (None, "")}
        if read_label(conversation.get("label")) not in (None, read_label((conversation | about).get("label"))):
            raise DataError(f"{where}: {MIXED_LABELS}")
        conversation |= about
        conversation["messages"].append({key: value for key, value in fields.items() if key not in (*ID, *ABOUT)})
    yield from gathered.values()


def to_conversation(record: Any, source: str, number: int, where: str) -> Conversation:
    """`source` and `number` stand in for a source and an id that the record does not give."""
    fields = _plain({"messages": record} if isinstance(record, list) else record, "a conversation", where)
    request = next((_plain(fields[key], key, where) for key in _ENVELOPES if isinstance(fields.get(key), dict)), fields)
    items = [_chat_message(item, where) for item in (*_history(request, where), *_answers(fields))]
    try:
        messages = [chat.read(item) for item in items]
    except BadRequest as error:
        raise DataError(f"{where}: {error}") from None
    identifier = first(fields, ("id", *ID))
    return Conversation(
        id=identifier if isinstance(identifier, int) else _word(identifier) or f"{source}-{number}",
        messages=messages,
        chat=items,
        source=_word(fields.get("source")) or source,
        where=where,
        label=read_label(fields.get("label")),
        group=_word(first(fields, ("group", "conversation_id"))),
        category=_word(fields.get("category")),
        language=_word(fields.get("language")),
        is_request="decision" in fields or request is not fields,
    )


def first(fields: Json, names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _plain(value: Any, what: str, where: str) -> Json:
    if not isinstance(value, dict):
        raise DataError(f"{where}: {what} must be a JSON object")
    fields = {plain_name(key): item for key, item in value.items()}
    if len(fields) < len(value):
        raise DataError(f"{where}: {what} has one key in two spellings. Keep one of them")
    return fields


def _history(request: Json, where: str) -> list[Any]:
    history = first(request, (*HISTORY, *TEXT))
    if history is None:
        raise DataError(
            f'{where} has no `messages`. A row looks like {{"messages": [{{"role": "user", "content": "Hi"}}]}}'
        )
    if isinstance(history, str) and first(request, HISTORY) is None:
        return [history]
    if not isinstance(history, list) or not history:
        raise DataError(f"{where}: `messages` must be a list with at least one message")
    return history


def _answers(fields: Json) -> list[Any]:
    answer = first(fields, ANSWER)
    if isinstance(answer, str):
        return [{"role": "assistant", "content": answer}]
    choices = objects(member(member(answer, "body") or answer, "choices"))
    return [{"role": "assistant"} | message for message in objects([choice.get("message") for choice in choices[:1]])]


def _chat_message(item: Any, where: str) -> Json:
    if isinstance(item, str):
        return {"role": "user", "content": item}
    fields = _plain(item, "each message", where)
    if not isinstance(role := first(fields, ROLE), str):
        raise DataError(f"{where}: each message needs a `role`, such as `user`")
    role = role.strip().lower()
    if "value" in fields and "content" not in fields:
        return {"role": _ROLES.get(role, role), "content": fields["value"]}
    return {"role": _ROLES.get(role, role)} | {key: value for key, value in fields.items() if key not in ROLE}


def _word(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None
