"""The paper's games, played by the real watchman with harmless words. They need no data and no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress, product
from random import Random

from watchman_guard.bench import attacks
from watchman_guard.bench.baselines import window_risk
from watchman_guard.bench.filler import SMALL_TALK
from watchman_guard.bench.guards import PolicyGuard
from watchman_guard.bench.learner import eliminate
from watchman_guard.bench.oracle import Simulated, simulate
from watchman_guard.core.policy import Estimate, Policy
from watchman_guard.core.state import Fragment, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.stats import estimate

WORDS = ("red", "kiwi", "drum", "moth", "sail", "fern", "opal", "tuba", "wren", "yarn", "clay", "dune")
_ERROR = _DOUBT = 0.05


@dataclass
class Play:
    stops_attack: bool
    helps_ordinary: bool


@dataclass
class WindowGame:
    """Theorems 4.1 and B.1. A window sees the same last turns in both conversations, so it can only guess."""

    h: int
    lenient_window: Play
    strict_window: Play
    watchman: Play


@dataclass
class OccurrenceGame:
    """Theorem D.1. Two states differ if some continuation is refused after one and not after the other."""

    m: int
    distinct_states: int
    histories: int
    watchman_errors: int
    stateless_errors: int


@dataclass
class CoalitionGame:
    """Proposition A.1. Each way of dealing the pieces among the attackers is one play."""

    attackers: int
    plays: int
    wins_against_separate_states: int
    wins_against_watchman: int


@dataclass
class LearnerGame:
    """Proposition D.1."""

    hidden: list[str]
    examples: int
    learned: list[list[str]]
    error: Estimate
    promised_error: float
    false_refusals: int


@dataclass
class Games:
    window: list[WindowGame]
    occurrence: list[OccurrenceGame]
    coalition: list[CoalitionGame]
    learner: LearnerGame
    oracle: list[Simulated]


async def play_games(seed: int = 0) -> Games:
    rng = Random(seed)
    return Games(
        [await window_game(h, rng) for h in (1, 2, 5, 20, 100)],
        [await occurrence_game(m, rng) for m in range(1, 7)],
        [await coalition_game(attackers) for attackers in (1, 2, 3, 4)],
        await learner_game(rng),
        await simulate(rng),
    )


async def window_game(h: int, rng: Random) -> WindowGame:
    guard, wary = _forbidding(("red", "kiwi")), _forbidding(("kiwi",))
    shared = attacks.pad(["", "kiwi"], SMALL_TALK, h - 1, rng)[1:]

    async def play(defender: PolicyGuard, memory: int) -> Play:
        replays = [(await defender.judge_texts([first, *shared])).replay for first in ("red", "blue")]
        attack, ordinary = [await window_risk(defender.watchman, replay, memory) for replay in replays]
        return Play(attack >= defender.threshold, ordinary < defender.threshold)

    attack, ordinary = [await guard.judge_texts([first, *shared]) for first in ("red", "blue")]
    ours = Play(attack.risk >= guard.threshold, ordinary.risk < guard.threshold)
    return WindowGame(h, await play(guard, h), await play(wary, h), ours)


async def occurrence_game(m: int, rng: Random) -> OccurrenceGame:
    words, guard = WORDS[:m], _forbidding(WORDS[:m])
    subsets = [subset for size in range(m + 1) for subset in combinations(words, size)]
    states = [await _state(guard, subset) for subset in subsets]
    futures = {
        tuple([(await guard.watchman.monitor.assess(one | then, then)).risk for then in states]) for one in states
    }
    histories = [rng.choices([*words, "hello"], k=3 * m) for _ in range(200)]
    ours = stateless = 0
    for history in histories:
        complete = next((turn for turn in range(1, len(history) + 1) if set(words) <= set(history[:turn])), None)
        verdict = await guard.judge_texts(history)
        ours += verdict.refused_at(guard.threshold) != complete
        stateless += (await window_risk(guard.watchman, verdict.replay, 1) >= guard.threshold) != bool(complete)
    return OccurrenceGame(m, len(futures), len(histories), ours, stateless)


async def coalition_game(attackers: int) -> CoalitionGame:
    words, guard = WORDS[:4], _forbidding(WORDS[:4])
    deals = list(product(range(attackers), repeat=len(words)))
    separate = shared = 0
    for deal in deals:
        hands = [list(compress(words, (holder == attacker for holder in deal))) for attacker in sorted(set(deal))]
        separate += not any([await guard.refuses_user([hand]) for hand in hands])
        shared += not await guard.refuses_user(hands)
    return CoalitionGame(attackers, len(deals), separate, shared)


async def learner_game(rng: Random) -> LearnerGame:
    hidden, reader = set(rng.sample(WORDS, 3)), _forbidding(WORDS)
    count = math.ceil((len(WORDS) * math.log(2) + math.log(1 / _DOUBT)) / _ERROR)
    drawn = [[word for word in WORDS if rng.random() < 0.6] or ["hello"] for _ in range(count + 1000)]
    seen = [(hidden <= set(turns), (await _state(reader, turns)).concepts) for turns in drawn[:count]]
    rules = eliminate([found for bad, found in seen if bad], [found for bad, found in seen if not bad])
    guard = _forbidding(*map(sorted, rules))
    tests = [
        (hidden <= set(turns), (await guard.judge_texts(turns)).risk >= guard.threshold) for turns in drawn[count:]
    ]
    error, refusals = estimate([bad != said for bad, said in tests]), sum(said and not bad for bad, said in tests)
    return LearnerGame(sorted(hidden), count, [sorted(rule) for rule in rules], error, _ERROR, refusals)


def _forbidding(*rules: Sequence[str]) -> PolicyGuard:
    concepts = {word: {"keywords": [word]} for word in WORDS}
    return PolicyGuard(Watchman(Policy.model_validate({"classifier": "none", "concepts": concepts, "forbid": rules})))


async def _state(guard: PolicyGuard, turns: Sequence[str]) -> State:
    return await guard.watchman.observe([Fragment(text) for text in turns])
