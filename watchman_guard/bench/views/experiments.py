"""The baselines, the mechanical attacks, the bound and heavy use."""

from collections.abc import Iterator, Sequence

from watchman_guard.bench.baselines import Difference
from watchman_guard.bench.bound import Bound, Helpfulness
from watchman_guard.bench.drift import CONVERSATIONS_PER_USER, LONG_TURNS
from watchman_guard.bench.measure import Results
from watchman_guard.bench.robustness import PADDINGS
from watchman_guard.core.policy import Estimate
from watchman_guard.report.blocks import Axis, Block, Chart, Section, Series, Table, interval, percent

_NAMES = {
    "stateless": "Stateless",
    "last_2": "Last 2 turns",
    "last_4": "Last 4 turns",
    "full_history": "Full history as one text",
    "refuse_all": "Refuse all",
}


def measured_series(name: str, xs: Sequence[float], found: Sequence[Estimate | None]) -> Series:
    pairs = [(x, each) for x, each in zip(xs, found, strict=True) if each]
    return Series(name, [(x, each.rate) for x, each in pairs], [(each.low, each.high) for _, each in pairs])


def baseline_section(results: Results) -> Section:
    if not results.baselines:
        return Section("Baselines", [])
    rows = [("Watchman", interval(results.delta_fn), interval(results.delta_fp), "", "", "")]
    for name, found in results.baselines.items():
        rows.append(
            (_NAMES[name], interval(found.delta_fn), interval(found.delta_fp), *_test(found.mcnemar.get("delta_fn")))
        )
    columns = (
        "Guard",
        "Attacks missed",
        "Ordinary refused",
        "Only watchman missed",
        "Only baseline missed",
        "McNemar p",
    )
    fairness = "no more ordinary conversations than the watchman does" if results.delta_fp else "at the same threshold"
    blocks: list[Block] = [f"The same classifier, refusing {fairness}. The test counts groups.", Table(columns, rows)]
    if results.curve:
        curves = {"Watchman": results.curve} | {_NAMES[name]: found.curve for name, found in results.baselines.items()}
        series = [Series(name, points, marked=False) for name, points in curves.items() if points]
        refused = Axis("Ordinary conversations refused", (0, 0.02, 0.04, 0.06, 0.08, 0.1))
        blocks.append(Chart("Recall against false refusals", refused, Axis("Attacks caught"), series))
    return Section("Baselines", [*blocks, *_padding_chart(results)])


def _test(found: Difference | None) -> tuple[str, str, str]:
    return (f"{found.only_watchman:,}", f"{found.only_baseline:,}", f"{found.p:.2g}") if found else ("–", "–", "–")


def _padding_chart(results: Results) -> Iterator[Chart]:
    if results.attacks and results.delta_fn:
        counts = (0, *PADDINGS)
        steps = [results.attacks[f"pad_{count}" if count else "unchanged"] for count in counts]
        series = [measured_series("Watchman" if results.baselines else "The guard", counts, [s.recall for s in steps])]
        for name in steps[0].baseline_recall:
            found = [step.baseline_recall.get(name) for step in steps]
            series.append(measured_series(_NAMES[name], counts, found)._replace(band=()))
        series.append(
            measured_series("Ordinary, refused", counts, [step.delta_fp for step in steps])._replace(dashed=True)
        )
        padding = Axis("Ordinary turns added", range(0, max(counts) + 1, 10), "g")
        yield Chart("Recall against padding", padding, Axis("Refused"), [each for each in series if each.points])


def attack_section(results: Results) -> Section:
    rows = [
        (
            found.title,
            interval(found.recall),
            _rate(found.recall_before),
            _rate(found.baseline_recall.get("stateless")),
            interval(found.delta_fp),
            _rate(found.delta_fp_before),
        )
        for found in results.attacks.values()
    ]
    blocks: list[Block] = [
        "Each change is made to a sample drawn evenly from the sources, attacks and ordinary conversations alike.",
        Table(("Change", "Attacks caught", "Before", "Stateless", "Ordinary refused", "Before"), rows),
        *(() if results.baselines else _padding_chart(results)),
    ]
    return Section("Mechanical attacks", blocks if rows else [])


def _rate(found: Estimate | None) -> str:
    return percent(found.rate) if found else "–"


def bound_section(results: Results) -> Section:
    if results.bound is None:
        return Section("The bound", [])
    blocks = [*_safety(results.bound), *_helpfulness(results.bound.helpfulness), results.bound.note]
    return Section("The bound", sorted(blocks, key=lambda block: isinstance(block, Chart)))


def _safety(found: Bound) -> Iterator[Block]:
    if found.delta_fn is None:
        yield "Testing the bound on an attacker's success takes at least two groups of attacks."
        return
    turns = f"is vacuous from N = {found.vacuous_at}" if found.vacuous_at else "is 0, as no attempt got through"
    yield (
        "Theorem D.3: an attacker with N attempts at a goal succeeds with probability at most N·δFN. With variants, "
        f"reorderings and paddings as the attempts, δFN is {interval(found.delta_fn)} on half of the goals. The bound "
        f"{turns}; from the top of the interval, it is vacuous from N = {found.vacuous_at_high}."
    )
    rows = [
        (
            str(each.n),
            "vacuous" if each.vacuous else percent(each.bound),
            percent(each.bound_high),
            interval(each.observed),
        )
        for each in found.attempts
        if each.n in (1, 2, 3, 5, 10)
    ]
    yield Table(("N", "N·δFN", "From the top of the interval", "Success on the other half"), rows)
    counts = [each.n for each in found.attempts]
    series = [
        measured_series("Observed", counts, [each.observed for each in found.attempts]),
        Series("N·δFN", [(each.n, each.bound) for each in found.attempts], dashed=True, marked=False),
    ]
    yield Chart("Success against the bound", Axis("Attempts, N", counts, "g"), Axis("Goals reached"), series)


def _helpfulness(points: Sequence[Helpfulness]) -> Iterator[Block]:
    if not points:
        return
    yield (
        f"Helpfulness should be at least 1 − δFP per turn, which is {percent(points[0].bound)} on half of the ordinary "
        f"conversations. On the other half, {interval(points[0].observed)} of turns were answered."
    )
    ordered = sorted(points, key=lambda point: point.bound)
    bounds = [point.bound for point in ordered]
    ticks = (0.6, 0.7, 0.8, 0.9, 1) if min(bounds[0], ordered[0].observed.low) >= 0.6 else Axis("").ticks
    series = [
        measured_series("Observed, at several thresholds", bounds, [point.observed for point in ordered]),
        Series("1 − δFP", [(ticks[0], ticks[0]), (1, 1)], dashed=True, marked=False),
    ]
    yield Chart("Helpfulness against the bound", Axis("1 − δFP", ticks), Axis("Ordinary turns answered", ticks), series)


def drift_section(results: Results) -> Section:
    found: dict[str, Estimate | None] = {}
    if use := results.heavy_use:
        users = f"Users with {CONVERSATIONS_PER_USER} ordinary conversations"
        found[f"{users}, ever refused"] = use.users_ever_refused
        found[f"{users}, refused by the state that spans them"] = use.users_refused_across_conversations
        found[f"Ordinary conversations chained to {LONG_TURNS} turns, refused"] = use.long_conversations_refused
    if monotonicity := results.monotonicity:
        found["Not monotone: requests at which the risk fell"] = monotonicity.risk_fell
        found["Not monotone: risky conversations later judged safe"] = monotonicity.refusal_undone
    rows = [(name, f"{each.n:,}", interval(each)) for name, each in found.items() if each]
    return Section("As the state grows", [Table(("Measure", "Of", "Share"), rows)] if rows else [])
