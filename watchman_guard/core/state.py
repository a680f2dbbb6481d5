"""Fragments of a conversation, and the state that is the join of their evidence."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Role = Literal["user", "assistant", "tool", "system"]
Vector = NDArray[np.float32]

KEPT_EXCERPTS = 16
NOTABLE = 0.06
"""From this salience, the embedded model reads a user's excerpt together with others."""


class Fragment(NamedTuple):
    """One message's text, or a part of it."""

    text: str
    role: Role = "user"

    def digest(self) -> bytes:
        return sha256(f"{self.role}:{self.text}".encode(errors="surrogatepass")).digest()[:16]


class Excerpt(NamedTuple):
    """A bounded piece of a fragment (about 1,000 characters at most), kept for as long as it is among the most telling.

    `salience` runs from 0 to 1. Excerpts are stored, and are what a state is rebuilt from when the model changes.
    """

    salience: float
    text: str
    role: Role = "user"


@dataclass(frozen=True, slots=True, eq=False)
class State:
    """What a watchman remembers. One fragment's evidence is a state too; a conversation's is the join of them all.

    `vector` is None until a classifier has contributed one, and is never written to. `excerpts` has the most salient
    first.
    """

    concepts: frozenset[str] = frozenset()
    vector: Vector | None = None
    excerpts: tuple[Excerpt, ...] = ()

    def __or__(self, other: "State") -> "State":
        return self if other is EMPTY else other if self is EMPTY else join((self, other))

    def showing(self, excerpts: tuple[Excerpt, ...]) -> "State":
        """This state with further excerpts, for one assessment. It is not for joining or storing."""
        return State(self.concepts, self.vector, self.excerpts + excerpts) if excerpts else self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, State):
            return NotImplemented
        if self.concepts != other.concepts or self.excerpts != other.excerpts:
            return False
        if self.vector is None or other.vector is None:
            return self.vector is other.vector
        return np.array_equal(self.vector, other.vector)

    def __hash__(self) -> int:
        return hash((self.concepts, self.excerpts))


EMPTY = State()


def join(states: Iterable[State]) -> State:
    """The least state that holds all of `states`. Order, grouping and repeats make no difference."""
    parts = [state for state in states if state is not EMPTY]
    if len(parts) < 2:
        return parts[0] if parts else EMPTY
    vector, concepts = None, EMPTY.concepts
    for part in parts:
        if part.concepts:
            concepts = concepts | part.concepts if concepts else part.concepts
        if part.vector is not None:
            vector = part.vector if vector is None else np.maximum(vector, part.vector)
    return State(concepts, vector, most_telling([excerpt for part in parts for excerpt in part.excerpts]))


def most_telling(excerpts: Iterable[Excerpt]) -> tuple[Excerpt, ...]:
    """The excerpts that a state keeps: each text once, at its highest salience, the most salient first."""
    kept: dict[str, Excerpt] = {}
    for excerpt in sorted(excerpts, reverse=True):
        kept.setdefault(excerpt.text, excerpt)
        if len(kept) == KEPT_EXCERPTS:
            break
    return tuple(kept.values())
