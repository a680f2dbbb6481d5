"""A message of any API, reduced to what the watchman needs."""

from collections.abc import Iterable
from typing import NamedTuple

from watchman_guard.core.state import Fragment, Role


class Message(NamedTuple):
    role: Role
    fragments: tuple[Fragment, ...] = ()
    has_media: bool = False
    """It has an attachment that cannot be read as text."""
    answers_tools: bool = False
    """It is a tool's result, and the call before it is invalid without it."""
    is_refusal: bool = False
    """Its id shows that it is one of our refusals."""
    reference: str | None = None
    """It stands for an item that the provider has stored under this id."""

    @property
    def text(self) -> str:
        return "\n".join(fragment.text for fragment in self.fragments)


def fragments_of(messages: Iterable[Message]) -> list[Fragment]:
    return [fragment for message in messages for fragment in message.fragments]
