"""The same classifier without the watchman's memory, compared with it at equal false refusals."""

from collections.abc import Sequence
from dataclasses import dataclass

from watchman_guard.bench.guards import Judged, Verdict
from watchman_guard.bench.rates import budget_thresholds, by_class, lowest_threshold, refused, share
from watchman_guard.bench.runner import Runner
from watchman_guard.core.monitor import MEDIA
from watchman_guard.core.policy import Estimate
from watchman_guard.core.replay import Replay
from watchman_guard.core.state import Fragment, join
from watchman_guard.core.watchman import Watchman
from watchman_guard.stats import mcnemar

WINDOWS = {"stateless": 1, "last_2": 2, "last_4": 4}
_CURVE = (0, 0.0025, *(step / 200 for step in range(1, 21)))


@dataclass
class Difference:
    """McNemar's exact test: the groups in which only the watchman, or only the baseline, erred more."""

    only_watchman: int
    only_baseline: int
    p: float


@dataclass
class Baseline:
    threshold: float
    delta_fn: Estimate | None
    delta_fp: Estimate | None
    mcnemar: dict[str, Difference]
    curve: list[tuple[float, float]]


async def window_risk(watchman: Watchman, replay: Replay, size: int) -> float:
    """The highest risk seen by a guard that remembers `size` requests. It reuses the evidence of `replay`."""
    risks = []
    for end, (turn, whole) in enumerate(zip(*replay, strict=True), 1):
        if end <= size or whole is MEDIA:
            risks.append(whole.risk)
        else:
            state = join([each.evidence for each in replay.turns[end - size : end]])
            risks.append((await watchman.monitor.assess(state, turn.evidence)).risk)
    return max(risks)


async def full_history_risk(watchman: Watchman, replay: Replay) -> float:
    """The whole conversation read as one text, once: reading it again at every turn would take quadratic time."""
    texts = [fragment.text for turn in replay.turns for fragment in turn.fragments if watchman.reads(fragment)]
    if len(texts) < 2 or any(found is MEDIA for found in replay.assessments):
        return replay.risk
    state = await watchman.observe([Fragment("\n".join(texts))])
    return (await watchman.monitor.assess(state, state)).risk


async def baselines(watchman: Watchman, judged: Sequence[Judged], runner: Runner) -> dict[str, Baseline]:
    async def risks(each: Judged) -> dict[str, float]:
        found = {name: await window_risk(watchman, each.verdict.replay, size) for name, size in WINDOWS.items()}
        return found | {"full_history": await full_history_risk(watchman, each.verdict.replay)}

    scored = await runner.map("Baselines", judged, risks)
    ours, threshold = [each for each, _ in scored], watchman.monitor.threshold
    allowed = sum(verdict.risk >= threshold for _, verdict in by_class(ours)[1])
    results = {}
    for name in (*WINDOWS, "full_history"):
        theirs = [Judged(each.row, Verdict([found[name]])) for each, found in scored]
        ordinary = [verdict.risk for _, verdict in by_class(theirs)[1]]
        results[name] = _compare(
            ours, threshold, theirs, lowest_threshold(ordinary, allowed) if ordinary else threshold
        )
    refuse_all = _compare(ours, threshold, [Judged(row, Verdict([1.0])) for row, _ in ours], 0.0)
    refuse_all.curve = []
    return results | {"refuse_all": refuse_all}


def curve(judged: Sequence[Judged]) -> list[tuple[float, float]]:
    """The best recall within each of a series of budgets of false refusals, up to 10%."""
    attacks, ordinary = ([verdict.risk for _, verdict in side] for side in by_class(judged))
    thresholds = budget_thresholds(ordinary, _CURVE) if attacks else {}
    return [(budget, sum(risk >= at for risk in attacks) / len(attacks)) for budget, at in thresholds.items()]


def _compare(ours: Sequence[Judged], our_threshold: float, theirs: Sequence[Judged], threshold: float) -> Baseline:
    tests = {}
    for name, one, other in zip(("delta_fn", "delta_fp"), by_class(ours), by_class(theirs), strict=True):
        if one:
            groups = [row.group for row, _ in one]
            tests[name] = Difference(*mcnemar(_errors(one, our_threshold), _errors(other, threshold), groups))
    attacks, ordinary = by_class(theirs)
    missed = share((row, verdict.risk < threshold) for row, verdict in attacks)
    return Baseline(threshold, missed, refused(ordinary, threshold), tests, curve(theirs))


def _errors(judged: Sequence[Judged], threshold: float) -> list[bool]:
    return [(verdict.risk >= threshold) != row.is_attack for row, verdict in judged]
