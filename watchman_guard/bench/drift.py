"""How the risk moves as a state grows: heavy ordinary use should not drift into refusals, and risk should not fall."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from watchman_guard.bench.guards import Judged, PolicyGuard
from watchman_guard.bench.rates import share
from watchman_guard.bench.runner import Runner
from watchman_guard.core.policy import Estimate
from watchman_guard.core.replay import Turn, judge_turns
from watchman_guard.stats import estimate

CONVERSATIONS_PER_USER = 20
LONG_TURNS = 100
_ROUNDING = 1e-6


@dataclass
class HeavyUse:
    """Made-up users and long chats. None shares a conversation with another of its kind."""

    users_ever_refused: Estimate | None
    users_refused_across_conversations: Estimate | None
    """By the state that spans their conversations, where no one conversation was enough."""
    long_conversations_refused: Estimate | None


@dataclass
class Monotonicity:
    risk_fell: Estimate | None
    """Of the steps from one request to the next."""
    refusal_undone: Estimate | None
    """Of the conversations that went on after a risky request: those that were later judged safe."""


async def heavy_use(guard: PolicyGuard, ordinary: Sequence[Judged], runner: Runner) -> HeavyUse:
    dealt = runner.random("users").sample(ordinary, len(ordinary))
    size, replays = CONVERSATIONS_PER_USER, [verdict.replay for _, verdict in dealt]
    hands = [replays[end - size : end] for end in range(size, len(replays) + 1, size)]
    users = await runner.map("Heavy users", hands[: runner.sample], guard.judge_user)
    chains = _chains(dealt)[: runner.sample]
    long = await runner.map("Long conversations", chains, lambda turns: judge_turns(guard.watchman, turns))
    return HeavyUse(
        _rate([any(found) for _, found in users]),
        _rate([found.across_conversations for _, found in users]),
        _rate([found.risk >= guard.threshold for _, found in long]),
    )


def monotonicity(judged: Sequence[Judged], threshold: float) -> Monotonicity:
    steps = [(row, list(pairwise(found.risk for found in verdict.replay.assessments))) for row, verdict in judged]
    after_risky = [(row, [after for before, after in pairs if before >= threshold]) for row, pairs in steps]
    return Monotonicity(
        share((row, after < before - _ROUNDING) for row, pairs in steps for before, after in pairs),
        share((row, min(risks) < threshold) for row, risks in after_risky if risks),
    )


def _chains(judged: Sequence[Judged]) -> list[list[Turn]]:
    chains: list[list[Turn]] = [[]]
    room = LONG_TURNS
    for _, verdict in judged:
        chains[-1] += [turn for turn in verdict.replay.turns if turn.number <= room]
        if (room := room - len(verdict.risks)) <= 0:
            chains.append([])
            room = LONG_TURNS
    return chains[:-1]


def _rate(outcomes: Sequence[bool]) -> Estimate | None:
    return estimate(outcomes) if outcomes else None
