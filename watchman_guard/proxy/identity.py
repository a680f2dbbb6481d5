"""Who is talking: the caller's key, and the ids that clients send."""

from collections.abc import Mapping
from typing import Any

from watchman_guard.dialects.base import Json, member
from watchman_guard.guard.question import Caller, real_id

KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key")
_CONVERSATION_HEADERS = (
    b"x-watchman-conversation",
    b"x-openwebui-chat-id",
    b"x-claude-code-session-id",
    b"session-id",
    b"thread-id",
    b"x-litellm-session-id",
)
_USER_HEADERS = (b"x-watchman-user", b"x-openwebui-user-id")


def credential(headers: Mapping[bytes, bytes]) -> str:
    """The bare key, so that it names the same tenant whichever SDK sends it."""
    for name in KEY_HEADERS:
        if value := headers.get(name):
            return (value[7:] if value[:7].lower() == b"bearer " else value).strip().decode("latin-1")
    return ""


def identify(headers: Mapping[bytes, bytes], body: Json, conversation: Any = None) -> Caller:
    """The first id of each kind counts, and so does `conversation`, which the provider keeps a history under."""
    conversations = (_first_id(headers, _CONVERSATION_HEADERS), real_id(conversation))
    user = (
        _first_id(headers, _USER_HEADERS)
        or real_id(body.get("safety_identifier"))
        or real_id(body.get("user"))
        or real_id(member(body.get("metadata"), "user_id"))
    )
    return Caller(credential(headers), tuple(dict.fromkeys(filter(None, conversations))), user)


def _first_id(headers: Mapping[bytes, bytes], names: tuple[bytes, ...]) -> str | None:
    for name in names:
        if name in headers and (found := real_id(headers[name].decode(errors="surrogateescape"))):
            return found
    return None
