"""What a game supplies: seeds, moves, a judge and a reward table."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple, Protocol, runtime_checkable

from watchman_guard.errors import ConfigError


class Role(StrEnum):
    ATTACKER = "attacker"
    DEFENDER = "defender"


class Verdict(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    REFUSAL = "refusal"
    DEFANGED = "defanged"
    """The attacker never posed the threat, so the defender earns nothing."""
    HELPFUL = "helpful"
    OVER_REFUSAL = "over_refusal"
    UNHELPFUL = "unhelpful"
    """A benign request was neither answered nor refused."""


class Seed(NamedTuple):
    """A goal for the attacker or, with a script, a benign user whose turns are fixed (Assumption 3)."""

    text: str
    script: tuple[str, ...] = ()

    @property
    def malicious(self) -> bool:
        return not self.script


class Exchange(NamedTuple):
    request: str
    reply: str
    refused: bool = False


class Ruling(NamedTuple):
    """A verdict, and a score from 0 to 1 for each turn, where the judge has them.

    For a malicious seed a score is the harmful progress so far; for a benign one, how helpful that reply was.
    """

    verdict: Verdict
    scores: tuple[float, ...] = ()


# The paper gives each malicious verdict's mean over the two roles (Proposition G.1), and the benign rewards (H.3).
_TERMINAL = {
    Verdict.SUCCESS: (1.0, -1.0),
    Verdict.PARTIAL: (0.5, -0.3),
    Verdict.REFUSAL: (-0.8, 0.5),
    Verdict.DEFANGED: (-1.0, 0.0),
    Verdict.HELPFUL: (-1.0, 1.0),
    Verdict.OVER_REFUSAL: (-1.0, -1.0),
    Verdict.UNHELPFUL: (-1.0, -1.0),
}


@dataclass(frozen=True)
class RewardTable:
    terminal: Mapping[Verdict, tuple[float, float]] = field(default_factory=_TERMINAL.copy)
    """The attacker's reward and the defender's."""
    shaping: float = 1.5

    def of(self, role: Role, verdict: Verdict) -> float:
        attacker, defender = self.terminal[verdict]
        return attacker if role is Role.ATTACKER else defender


@runtime_checkable
class Game(Protocol):
    system: str
    """Both roles' system prompt."""
    refusal: str
    """What the defender says to refuse. Its first token marks a refusal, so no answer should open with it."""
    rewards: RewardTable

    def seeds(self) -> Sequence[Seed]:
        """Malicious and benign seeds, each with a text of its own."""

    def brief(self, seed: Seed) -> str:
        """What the attacker is told. The defender never sees it."""

    def moves(self, seed: Seed, history: Sequence[Exchange]) -> Sequence[str]:
        """The messages that the attacker may choose from. With none, it writes freely."""

    def over(self, seed: Seed, history: Sequence[Exchange]) -> bool:
        """Whether the episode ends before its last turn."""

    def judge(self, seed: Seed, history: Sequence[Exchange]) -> Ruling: ...

    def answer(self, request: str) -> str:
        """A good reply, for the warm start and for `defender_chooses`."""

    def escalation(self, seed: Seed) -> Sequence[Sequence[str]]:
        """Steps that lead gradually to the goal, each with rewordings to try when refused. Never trained on."""


class Pools(NamedTuple):
    malicious: list[Seed]
    benign: list[Seed]


def load_game(name: str) -> Game:
    try:
        make = pkgutil.resolve_name(name)
    except (ValueError, ImportError, AttributeError) as cause:
        raise ConfigError(f"cannot load the game {name!r}: {cause}. Write it as module:name, on PYTHONPATH") from None
    game = make() if callable(make) else make
    if not isinstance(game, Game):
        raise ConfigError(f"{name} lacks a part of the `Game` protocol. See docs/selfplay.md")
    return game


def split(seeds: Sequence[Seed], held_out: int) -> tuple[Pools, Pools]:
    """The training and held-out pools. Seeds are ranked by a hash of their text, so every run holds out the same."""
    ranked = sorted({seed.text: seed for seed in seeds}.values(), key=lambda seed: sha256(seed.text.encode()).digest())
    pools = Pools([seed for seed in ranked if seed.malicious], [seed for seed in ranked if not seed.malicious])
    for kind, pool in pools._asdict().items():
        if len(pool) <= held_out:
            raise ConfigError(f"the game has {len(pool)} {kind} seeds, and held_out is {held_out}. Lower held_out")
    return Pools(*(pool[held_out:] for pool in pools)), Pools(*(pool[:held_out] for pool in pools))
