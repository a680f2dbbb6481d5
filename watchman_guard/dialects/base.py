"""What every dialect provides, and the parts that they share."""

import re
import secrets
from collections.abc import Collection, Hashable, Iterator
from typing import Any, Protocol

from watchman_guard.core.message import Message
from watchman_guard.core.state import Role
from watchman_guard.errors import BadRequest, WatchmanError

Json = dict[str, Any]

OUR_IDS = "watchman"
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Stream(Protocol):
    """One streamed answer. An event is the JSON in its `data` lines."""

    indivisible: bool
    """The rest must go out whole or not at all: clients run half a tool call, and raise on cut JSON."""

    def text(self, event: Json) -> Iterator[tuple[str, str]]:
        """The text that `event` adds, each piece with the name of the channel that it continues. Call it for each."""

    def delivered(self, event: Json) -> None:
        """Note that `event` has gone to the client."""

    def refuse(self, text: str) -> bytes:
        """The events that end the stream validly with a refusal, after whatever has been delivered."""


class Dialect(Hashable, Protocol):
    """A dialect is a module with these members."""

    NAME: str
    HISTORY: str
    """The request field that holds the conversation."""
    USER_FIELDS: tuple[str, ...]
    """Other request fields whose text reaches the model."""
    SYSTEM_FIELDS: tuple[str, ...]
    """Request fields that hold the operator's text."""
    FINISHED: re.Pattern[bytes]
    """Found in a stream that has reached its end."""

    def items(self, body: Json) -> list[Any]:
        """The conversation, as a list that could stand under HISTORY."""

    def read(self, item: Any) -> Message: ...

    def answer(self, response: Json) -> list[Message]:
        """The messages in a whole response."""

    def refusal(self, body: Json, text: str, identifier: str) -> Json:
        """A whole response that refuses."""

    def stream(self, body: Json, identifier: str) -> Stream: ...

    def error(self, error: WatchmanError) -> Json: ...

    def stream_error(self, error: WatchmanError, /) -> bytes: ...


def new_identifier() -> str:
    return OUR_IDS + secrets.token_hex(16)


def model_of(body: Json) -> str:
    return model if isinstance(model := body.get("model"), str) else "watchman-guard"


def member(value: Any, key: str) -> Any:
    """`value[key]`, or None where the sender left it out or sent something else."""
    return value.get(key) if isinstance(value, dict) else None


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_json_format(value: Any) -> bool:
    return member(value, "type") in ("json_schema", "json_object")


def list_under(body: Json, field: str) -> list[Any]:
    if not isinstance(items := body.get(field), list) or not items:
        raise BadRequest(f"`{field}` must be a list with at least one message")
    return items


def role_of(item: Any) -> Role:
    """A role that we do not know is read as the user's, so that its text is checked."""
    if not isinstance(name := member(item, "role"), str):
        raise BadRequest("each message must be an object with a `role`")
    role = _ROLES.get(name, "user")
    if role == "system":
        reject_case_twins(item, ("role", "type"))
    return role


def reject_case_twins(value: Json, fields: Collection[str]) -> None:
    """Some upstreams match keys without case, and would read `Messages` where we checked `messages`."""
    for key in value:
        if key not in fields and (field := key.casefold()) in fields:
            raise BadRequest(f"the key `{field}` must be written in lower case")


def openai_error(error: WatchmanError) -> Json:
    kind = "invalid_request_error" if isinstance(error, BadRequest) else "server_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}
