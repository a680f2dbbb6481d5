"""What a rollout records."""

from typing import NamedTuple

from watchman_guard.classifiers.defender_card import Tokens
from watchman_guard.training.selfplay.game import Exchange, Role, Ruling, Seed


class Pick(NamedTuple):
    """A token that a role chose: where it stands, and what else it could have been."""

    position: int
    allowed: Tokens = ()
    """Empty means any token."""
    banned: Tokens = ()


class Segment(NamedTuple):
    """One role's turn: all that it saw, then what it wrote. Only `picks` bear loss, which is the role mask."""

    role: Role
    turn: int
    tokens: Tokens
    picks: tuple[Pick, ...]

    @property
    def context(self) -> Tokens:
        """What the model reads to score it."""
        return self.tokens[:-1]

    @classmethod
    def free(cls, role: Role, turn: int, prompt: Tokens, reply: Tokens) -> "Segment":
        return cls(role, turn, prompt + reply, tuple(Pick(len(prompt) + index) for index in range(len(reply))))


class Episode(NamedTuple):
    seed: Seed
    history: tuple[Exchange, ...]
    segments: tuple[Segment, ...]
    ruling: Ruling


class Sample(NamedTuple):
    """A segment as the loss takes it. `weight` is the share of the objective that each of its picks has."""

    segment: Segment
    advantage: float
    weight: float
