"""The parts of the page that are particular to the probe: the coverage grid and the word diffs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from watchman_guard.probe.export import pair_id
from watchman_guard.probe.findings import Findings
from watchman_guard.probe.pairs import Cell, Pair
from watchman_guard.probe.words import Route, Word
from watchman_guard.report.blocks import Drawing

_AROUND = 60
"""How many unchanged words are shown on each side of a change."""


class Square(NamedTuple):
    outcome: str
    label: str
    link: str | None = None


class Run(NamedTuple):
    """Words of one turn that are all `kept`, `removed` or `added`. One with a `speaker` opens a turn."""

    change: str
    text: str
    speaker: str | None = None


def coverage_grid(findings: Findings) -> Drawing:
    tally = findings.search.tally
    by_cell: dict[Cell, list[Pair]] = {}
    for pair in findings.pairs:
        by_cell.setdefault(pair.cell, []).append(pair)

    def square(cell: Cell) -> Square:
        if pairs := sorted(by_cell.get(cell, ()), key=lambda pair: pair.kind != "preference"):
            kinds = Counter(pair.kind for pair in pairs)
            return Square(
                pairs[0].kind, ", ".join(f"{count} {kind}" for kind, count in kinds.items()), pair_id(pairs[0])
            )
        if cell not in tally.place:
            return Square("idle", "not searched")
        steps = int(tally.steps[tally.place[cell]])
        return Square("held", f"none in {steps}") if steps else Square("idle", "not reached")

    rows = {name: [square(Cell(name, mode)) for mode in tally.modes] for name in findings.anchors.rows}
    return _draw("grid.html", modes=tally.modes, rows=rows)


def word_diffs(pairs: Sequence[Pair]) -> Drawing:
    return _draw("pairs.html", pairs=sorted(pairs, key=lambda pair: pair.cell), runs=_runs, pair_id=pair_id)


def _runs(pair: Pair) -> Iterator[Run]:
    for kept, removed, added in Route(pair.worse.text, pair.better.text).changes():
        if len(kept) > 3 * _AROUND:
            gap = Word(kept[_AROUND].role, f"[… {len(kept) - 2 * _AROUND:,} words …]", " ")
            kept = [*kept[:_AROUND], gap, *kept[-_AROUND:]]
        for change, words in (("kept", kept), ("removed", removed), ("added", added)):
            for has_text, group in groupby(words, key=lambda word: bool(word.text)):
                run = list(group)
                yield Run(change, "".join(word.text + word.space for word in run), None if has_text else run[0].role)


def _draw(template: str, **values: object) -> Drawing:
    return Drawing(Markup(_templates().get_template(template).render(values)))


@cache
def _templates() -> Environment:
    loader = PackageLoader("watchman_guard.probe", "templates")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
