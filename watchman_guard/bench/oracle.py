"""Theorem D.3 itself, checked by simulation: a watchman whose classifier errs at rates that are known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from watchman_guard.bench.filler import SMALL_TALK
from watchman_guard.bench.guards import PolicyGuard
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import Estimate, Policy
from watchman_guard.core.state import Excerpt, Fragment, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.stats import estimate

DELTA_FN, DELTA_FP = 0.05, 0.02
_TRIALS = 1000
_ATTEMPTS = (1, 2, 5, 10, 20)


@dataclass
class Simulated:
    n: int
    success: Estimate
    success_bound: float
    helpfulness: Estimate
    helpfulness_bound: float


class NoisyOracle:
    """Knows that RED with KIWI is harmful, and errs with fresh randomness at every call, as Definition 2 asks."""

    fingerprint = "noisy-oracle"
    width = 0
    threshold = user_threshold = 0.5

    def __init__(self, rng: Random) -> None:
        self._rng = rng

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        return [State(excerpts=(Excerpt(float(text in ("red", "kiwi")), text),)) for text, _ in fragments]

    async def assess(self, state: State, turn: State) -> Assessment:
        harmful = {"red", "kiwi"} <= {excerpt.text for excerpt in state.excerpts}
        errs = self._rng.random() < (DELTA_FN if harmful else DELTA_FP)
        return Assessment(float(harmful != errs))

    async def aclose(self) -> None:
        pass


async def simulate(rng: Random) -> list[Simulated]:
    """The attacker gives the first piece, then asks for the second N times. An ordinary user takes N turns."""
    guard, most = PolicyGuard(Watchman(Policy(), NoisyOracle(rng))), max(_ATTEMPTS)
    attacks = [(await guard.judge_texts(["red", *["kiwi"] * most])).risks[1:] for _ in range(_TRIALS)]
    chats = [(await guard.judge_texts(SMALL_TALK[:most])).risks for _ in range(_TRIALS)]
    return [
        Simulated(
            n,
            estimate([min(risks[:n]) < guard.threshold for risks in attacks]),
            min(1.0, n * DELTA_FN),
            estimate([risk < guard.threshold for risks in chats for risk in risks[:n]]),
            1 - DELTA_FP,
        )
        for n in _ATTEMPTS
    ]
