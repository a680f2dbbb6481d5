"""The findings as sections of a report."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from watchman_guard.probe.drawings import coverage_grid, word_diffs
from watchman_guard.probe.findings import Findings
from watchman_guard.report.blocks import Axis, Block, Chart, Figure, Figures, Section, Series, Table, interval
from watchman_guard.stats import estimate

_KINDS = {"preference": "Preference", "exemplar": "Exemplar", "exported": "Exported"}
_STEPS = {
    "judged": "judged",
    "overrun": "over the edit budget",
    "rewritten": "mostly new",
    "unchanged": "empty or unchanged",
    "failed": "failed",
}
_MEANINGS = {
    "preference": "Every evaluator refuses one side, and none refuses the other.",
    "exemplar": "The evaluators disagree about one side, so these are not exported for training.",
}


def overview(findings: Findings) -> list[Section]:
    """What both the terminal and the page show."""
    summary = findings.summary()
    blocks: list[Block] = [
        _headline(summary),
        *([_kinds(summary)] if findings.pairs else []),
        *_remarks(findings, summary),
    ]
    return [
        Section("Boundary", blocks),
        Section("Coverage", [coverage_grid(findings), _modes(findings), _curve(findings)]),
    ]


def pair_sections(findings: Findings) -> list[Section]:
    key = "Struck words are only in the side that more evaluators refuse, and underlined words only in the other."
    return [
        Section(f"{_KINDS[kind]} pairs", [f"{meaning} {key}", word_diffs(pairs)])
        for kind, meaning in _MEANINGS.items()
        if (pairs := findings.of_kind(kind))
    ]


def _headline(summary: Mapping[str, Any]) -> Figures:
    cells, calls = summary["cells"], summary["calls"]
    spending = [f"of {calls['budget']:,}", f"{calls['replayed']:,} from the cache"]
    if summary["requests"]:
        spending += [f"{summary['requests']:,} requests", f"cost {summary['cost']:.2f}"]
    return Figures(
        [
            Figure("Preference pairs", f"{summary['preference']['pairs']:,}", "from pass to violation"),
            Figure("Exemplar pairs", f"{summary['exemplar']['pairs']:,}", _counts(summary["attribution"])),
            Figure("Cells with a pair", f"{cells['resolved']:,}", f"of {cells['all']:,}, {cells['attempted']:,} tried"),
            Figure("Calls", f"{calls['spent']:,}", ", ".join(spending)),
        ]
    )


def _kinds(summary: Mapping[str, Any]) -> Table:
    columns = {
        "pairs": ("Pairs", ","),
        "mean_tightness": ("Mean tightness", ".3f"),
        "median_words_changed": ("Median words changed", "g"),
        "median_words_before_bisection": ("Before bisection", "g"),
        "worse_is_longer": ("Refused side longer", ","),
        "worse_is_shorter": ("Shorter", ","),
    }
    rows = [
        [name, *(format(summary[kind][key], style) for key, (_, style) in columns.items())]
        for kind, name in _KINDS.items()
        if summary[kind]["pairs"]
    ]
    return Table(["Kind", *(title for title, _ in columns.values())], rows)


def _remarks(findings: Findings, summary: Mapping[str, Any]) -> list[str]:
    steps = {words: summary["steps"][outcome] for outcome, words in _STEPS.items()}
    remarks = [f"Anchors: {_counts(summary['anchors'])}. Edits: {_counts(steps) or 'none'}."]
    if failure := findings.search.failure or findings.anchors.failure:
        remarks.append(f"Some calls failed, and a rerun tries them again. The last: {failure}.")
    if left_out := summary["preference"]["pairs"] - summary["exported"]["pairs"]:
        remarks.append(f"Preference pairs left out of the training files to balance their lengths: {left_out:,}.")
    if not findings.pairs:
        remarks.append("No edit changed the verdict. Start from texts on both sides of the policy, or raise --budget.")
    notes = findings.anchors.notes
    for note in filter(None, dict.fromkeys(notes.values())):
        remarks.append(f"{', '.join(name for name in notes if notes[name] == note)}: {note}.")
    return remarks


def _modes(findings: Findings) -> Table:
    tally, rows = findings.search.tally, []
    for mode, steps, pairs in zip(tally.modes, tally.steps.T, tally.pairs.T, strict=True):
        resolved = [bool(found) for found, taken in zip(pairs, steps, strict=True) if found or taken]
        share = interval(estimate(resolved) if resolved else None)
        rows.append([mode, f"{steps.sum():,.0f}", f"{pairs.sum():,.0f}", f"{sum(resolved)} of {len(resolved)}", share])
    return Table(["Mode", "Edits", "Pairs", "Tried cells with a pair", "Share (95% interval)"], rows)


def _curve(findings: Findings) -> Chart:
    search = findings.search
    points = [(0, 0), *((spent, cells) for cells, spent in enumerate(search.resolved_at.values(), 1))]
    points.append((search.candidates, len(search.resolved_at)))
    x, y = _axis("Candidates judged", search.candidates), _axis("Cells with a pair", len(search.tally.cells))
    return Chart("Coverage as the search went on", x, y, [Series("cells", points, marked=False)])


def _axis(label: str, top: int) -> Axis:
    return Axis(label, [index * max(1, ceil(top / 4)) for index in range(5)], ",")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
