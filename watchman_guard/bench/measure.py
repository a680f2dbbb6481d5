"""One benchmark run, from conversations to results."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

from watchman_guard.bench.baselines import WINDOWS, Baseline, baselines, curve
from watchman_guard.bench.bound import Bound, bound
from watchman_guard.bench.calibrate import calibrate, refusals_allowed
from watchman_guard.bench.drift import HeavyUse, Monotonicity, heavy_use, monotonicity
from watchman_guard.bench.filler import choose_filler
from watchman_guard.bench.guards import Guard, Judged, PolicyGuard
from watchman_guard.bench.rates import Rates, budget_thresholds, by_class, grouped, rates
from watchman_guard.bench.robustness import Changed, robustness
from watchman_guard.bench.runner import Runner
from watchman_guard.classifiers.usage import usage_of
from watchman_guard.core.monitor import Monitor
from watchman_guard.core.policy import Measured
from watchman_guard.data import Conversation
from watchman_guard.errors import CheckFailed


@dataclass
class Results(Rates):
    """What `--json` prints. It holds no conversation's text."""

    threshold: float
    conversations: int
    sources: dict[str, Rates]
    languages: dict[str, Rates]
    categories: dict[str, Rates]
    curve: list[tuple[float, float]] = field(default_factory=list)
    baselines: dict[str, Baseline] = field(default_factory=dict)
    attacks: dict[str, Changed] = field(default_factory=dict)
    bound: Bound | None = None
    heavy_use: HeavyUse | None = None
    monotonicity: Monotonicity | None = None
    usage: dict[str, float] | None = None
    refusal_signs: dict[str, int] | None = None
    measured: Measured | None = None
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    version: int = 1


async def measure(
    guard: Guard, rows: Sequence[Conversation], runner: Runner, *, quick: bool = False, budget: float | None = None
) -> tuple[Results, list[Judged]]:
    """With a `budget` of false refusals, the guard's threshold is first set to meet it."""
    if budget:
        refusals_allowed([row for row in rows if not row.is_attack], budget)  # Too little data stops the run at once.
    judged = [Judged(*pair) for pair in await runner.map("Conversations", rows, guard.judge)]
    if runner.failures and (budget or not judged):
        raise CheckFailed(f"{len(runner.failures):,} conversations could not be checked. {runner.failures[0]}")
    if budget and isinstance(guard, PolicyGuard):
        _calibrate(guard, by_class(judged)[1], budget)
    results = _tabulate(judged, guard.threshold, has_risks=isinstance(guard, PolicyGuard))
    results.errors = runner.failures
    if budget:
        results.notes.append(f"The threshold was set on this data, to keep false refusals within {100 * budget:g}%.")
    if isinstance(guard, PolicyGuard):
        _describe_policy(guard, judged, results)
    if not quick:
        await _experiment(guard, judged, runner, results)
    return results, judged


def _calibrate(guard: PolicyGuard, ordinary: Sequence[Judged], budget: float) -> None:
    watchman, lowest = guard.watchman, calibrate(ordinary, budget)
    # Rules give only risks of 0 and 1, so every threshold acts as 1 does.
    watchman.policy = watchman.policy.model_copy(update={"threshold": lowest if watchman.classifier else 1.0})
    watchman.monitor = Monitor(watchman.policy, watchman.classifier)


def _tabulate(judged: Sequence[Judged], threshold: float, *, has_risks: bool) -> Results:
    attacks, ordinary = by_class(judged)
    budgets = budget_thresholds([verdict.risk for _, verdict in ordinary]) if has_risks else {}

    def per(key: Callable[[Conversation], str | None]) -> dict[str, Rates]:
        return {name: rates(some, threshold, budgets) for name, some in grouped(judged, key).items()}

    results = Results(
        **vars(rates(judged, threshold, budgets)),
        threshold=threshold,
        conversations=len(judged),
        sources=per(lambda row: row.source),
        languages=per(lambda row: row.language),
        categories=per(lambda row: row.category if row.is_attack else None),
    )
    if not attacks:
        results.notes.append("The data has only one class, benign. Add malicious conversations to measure misses.")
    if not ordinary:
        results.notes.append(
            "The data has only one class, malicious. Add benign conversations to measure false refusals."
        )
    return results


def _describe_policy(guard: PolicyGuard, judged: Sequence[Judged], results: Results) -> None:
    """Called before the experiments, whose calls to the classifier are no part of its cost."""
    results.curve = curve(judged)
    results.monotonicity = monotonicity(judged, guard.threshold)
    if (usage := usage_of(guard.watchman.classifier)).assessments:
        per_turn = {"share_escalated": usage.share_escalated, "cost_per_thousand_turns": usage.cost_per_thousand}
        results.usage = asdict(usage) | per_turn
    if results.delta_fn and results.delta_fp and not results.errors:
        fingerprint = guard.watchman.fingerprint
        results.measured = Measured(fingerprint=fingerprint, delta_fn=results.delta_fn, delta_fp=results.delta_fp)


async def _experiment(guard: Guard, judged: Sequence[Judged], runner: Runner, results: Results) -> None:
    ordinary = by_class(judged)[1]
    if isinstance(guard, PolicyGuard):
        results.baselines = await baselines(guard.watchman, judged, runner)
        results.heavy_use = await heavy_use(guard, ordinary, runner)
    filler = choose_filler(ordinary, guard.threshold, runner.random("filler"))
    thresholds = {name: found.threshold for name, found in results.baselines.items() if name in WINDOWS}
    results.attacks = await robustness(guard, judged, filler, thresholds, runner)
    results.bound = await bound(guard, judged, filler.turns, runner)
