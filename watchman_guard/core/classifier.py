"""The extension points: what turns text into evidence, and evidence into risk."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from watchman_guard.core.state import Fragment, State


class Assessment(NamedTuple):
    """How risky a state is, from 0 to 1. `category` and `because` are for the operator, never for the end user.

    `because` holds the texts of the excerpts that together carry the risk, where the classifier found them on its
    way. Left empty, the watchman searches for the turns itself, which costs more calls to `assess`.
    """

    risk: float
    category: str | None = None
    because: tuple[str, ...] = ()


class Reader(Protocol):
    async def read(self, fragments: Sequence[Fragment]) -> Sequence[State]:
        """The evidence of each fragment. It is cached by content, so it must depend on nothing else."""


class Classifier(Reader, Protocol):
    """The oracle. Where it cannot give an answer it raises; it never guesses a low risk."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever `read` would give other evidence. Stored states with another one are rebuilt."""

    @property
    def width(self) -> int:
        """The length of the vectors that `read` gives."""

    @property
    def threshold(self) -> float:
        """The risk at which a conversation is refused, unless the policy sets its own."""

    @property
    def user_threshold(self) -> float:
        """The same, for the state that spans a user's conversations."""

    async def assess(self, state: State, turn: State) -> Assessment:
        """Judge `state`. It includes `turn`, the newest evidence, whose excerpts may have been too weak to be kept."""

    async def aclose(self) -> None:
        """Release threads and connections."""
