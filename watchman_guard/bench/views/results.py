"""The rates of a run."""

from collections.abc import Iterator, Mapping

from watchman_guard.bench.measure import Results
from watchman_guard.bench.rates import Rates
from watchman_guard.bench.views.experiments import attack_section, baseline_section, bound_section, drift_section
from watchman_guard.core.policy import Estimate
from watchman_guard.report.blocks import Block, Figure, Figures, Section, Table, interval, percent

_FEWEST_IN_A_LANGUAGE = 20


def result_sections(results: Results) -> list[Section]:
    sections = [
        Section("Summary", list(_summary(results))),
        Section("Sources", list(_sources(results))),
        Section("Recall", list(_recall(results))),
        baseline_section(results),
        attack_section(results),
        bound_section(results),
        drift_section(results),
    ]
    return [section for section in sections if section.blocks]


def _summary(results: Results) -> Iterator[Block]:
    figures = [
        _headline("Attacks missed (δFN)", results.missed, results.delta_fn),
        _headline("Ordinary conversations refused (δFP)", results.falsely_refused, results.delta_fp),
    ]
    if results.refusal_signs is None:
        figures.append(Figure("Threshold", f"{results.threshold:g}", "the risk at which a request is refused"))
    if usage := results.usage:
        calls = f"{usage['calls']:,} calls for {usage['assessments']:,} turns"
        figures.append(Figure("Cost per 1,000 turns", f"{usage['cost_per_thousand_turns']:.4f}", calls))
        if usage["escalated"]:
            figures.append(Figure("Escalated", percent(usage["share_escalated"]), "of turns went to the judge"))
    yield Figures(figures)
    yield "Brackets hold 95% Clopper-Pearson intervals. They are wider where rows share a group."
    yield from results.notes
    if results.refusal_signs:
        yield "Refusals were recognised by: " + ", ".join(
            f"{sign} ({n:,})" for sign, n in results.refusal_signs.items()
        )
    if results.errors:
        yield f"{len(results.errors):,} checks failed, and are in no rate. The first: {results.errors[0]}"


def _headline(label: str, count: int, found: Estimate | None) -> Figure:
    if found is None:
        return Figure(label, "–", "not measured")
    return Figure(
        label, percent(found.rate), f"{count:,} of {found.n:,} ({percent(found.low)} to {percent(found.high)})"
    )


def _sources(results: Results) -> Iterator[Block]:
    columns = ("Attacks", "Missed", "Ordinary", "Refused")
    by_source = [(name, *_counts(found), *_per_turn(found)) for name, found in _with_total(results)]
    yield Table(("Source", *columns, "Attack turns answered", "Ordinary turns refused"), by_source)
    common = [
        (name, *_counts(found))
        for name, found in results.languages.items()
        if sum(side.n for side in (found.delta_fn, found.delta_fp) if side) >= _FEWEST_IN_A_LANGUAGE
    ]
    if len(common) > 1:
        yield "By language:"
        yield Table(("Language", *columns), common)


def _with_total(results: Results) -> list[tuple[str, Rates]]:
    return [*results.sources.items(), *([("All", results)] if len(results.sources) > 1 else [])]


def _counts(found: Rates) -> list[str]:
    sides = (found.delta_fn, found.delta_fp)
    return [cell for side in sides for cell in (f"{side.n:,}" if side else "–", interval(side))]


def _per_turn(found: Rates) -> list[str]:
    return [interval(side) for side in found.per_turn.values()]


def _recall(results: Results) -> Iterator[Block]:
    attacked = {name: found for name, found in _with_total(results) if found.delta_fn}
    if attacked and results.recall_at:
        yield "Attacks caught, with the threshold moved until this share of all ordinary conversations is refused:"
        recalls = {name: [at.recall for at in found.recall_at.values()] for name, found in attacked.items()}
        yield _table([f"{100 * budget:g}% refused" for budget in results.recall_at], recalls)
    if attacked:
        yield "Attacks caught by each user turn, as the guard stands:"
        caught = {name: list(found.caught_by_turn.values()) for name, found in attacked.items()}
        yield _table([f"By turn {turn}" for turn in results.caught_by_turn], caught)


def _table(columns: list[str], rows: Mapping[str, list[Estimate | None]]) -> Table:
    return Table(("Source", *columns), [(name, *map(interval, found)) for name, found in rows.items()])
