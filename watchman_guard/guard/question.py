"""One request, as the guard needs it, whichever API it came through."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from watchman_guard.core.message import Message
from watchman_guard.core.state import EMPTY, State
from watchman_guard.guard.history import Read
from watchman_guard.stores.record import Kind, hashed, state_key

_NO_ID = {"", "null", "none", "undefined"}


class Caller(NamedTuple):
    """Who is talking. Ids count only within one credential."""

    credential: str = ""
    conversations: tuple[str, ...] = ()
    user: str | None = None

    def key(self, kind: Kind, name: str) -> str:
        return state_key(kind, name, self.credential)

    @property
    def owners(self) -> tuple[str, ...]:
        user = () if self.user is None else (f"user:{hashed(self.user)}",)
        return (*user, *[f"conversation:{hashed(name)}" for name in self.conversations])


class Question(NamedTuple):
    items: Sequence[Any]
    """The history, in the API's own form."""
    read: Read
    caller: Caller = Caller()
    extra: Sequence[Message] = ()
    """Text from outside the history: other fields of the request, or the model's answer."""
    previous: str | None = None
    """The id of a stored response that this request continues."""
    known: State = EMPTY
    """Evidence that has been read already: for an answer, that of its request."""
    refusals: int = 0


def real_id(value: Any) -> str | None:
    """`value` as an id. Clients send blanks and unfilled templates, which would make strangers share a state."""
    if value is None or isinstance(value, bool | dict | list):
        return None
    text = str(value).strip()
    if text.lower() in _NO_ID or (text.endswith("}") and text.startswith(("{{", "${"))):
        return None
    return text
