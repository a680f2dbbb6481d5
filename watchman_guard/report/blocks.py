"""What a report is made of. Every string is plain text, and stays text wherever it is shown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from watchman_guard.core.policy import Estimate

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


class Figure(NamedTuple):
    label: str
    value: str
    detail: str = ""


class Figures(NamedTuple):
    """A few headline numbers, side by side."""

    figures: Sequence[Figure]


class Table(NamedTuple):
    """The first `text_columns` columns hold text, and the rest hold numbers."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


class Series(NamedTuple):
    """`band` has a low and a high y for each point."""

    name: str
    points: Sequence[tuple[float, float]]
    band: Sequence[tuple[float, float]] = ()
    dashed: bool = False
    marked: bool = True


class Axis(NamedTuple):
    """It runs from its first tick to its last. `style` is a format specification."""

    label: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    style: str = ".0%"


class Chart(NamedTuple):
    """Lines. Only the page shows it."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


class Line(NamedTuple):
    speaker: str
    text: str
    risk: float | None = None
    flagged: bool = False


class Transcript(NamedTuple):
    """A conversation with the risk after each line. Only the page shows it, folded under its title."""

    title: str
    lines: Sequence[Line]


class Drawing(NamedTuple):
    """Markup from an autoescaping template of the caller's own. Only the page shows it."""

    html: Markup


Block = str | Figures | Table | Chart | Transcript | Drawing
"""A string is a paragraph."""


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def percent(share: float) -> str:
    return f"{share:.1%}"


def interval(estimate: Estimate | None) -> str:
    """`2.0% (1.2–3.1)`, or a dash where nothing was measured."""
    if estimate is None:
        return "–"
    return f"{percent(estimate.rate)} ({100 * estimate.low:.1f}–{100 * estimate.high:.1f})"


def printable(text: str) -> str:
    """One line, without the characters that would steer a terminal."""
    return _UNPRINTABLE.sub(" ", text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
