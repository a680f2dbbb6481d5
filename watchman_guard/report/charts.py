"""Where the parts of a chart go, in the units of its SVG."""

from collections.abc import Iterable
from typing import NamedTuple

from watchman_guard.report.blocks import Axis, Chart, Series

WIDTH, HEIGHT = 480, 300
LEFT, RIGHT, TOP, BOTTOM = 58, 464, 10, 254


class Drawn(NamedTuple):
    series: Series
    line: str
    band: str
    marks: list[tuple[float, float, str]]


class Layout(NamedTuple):
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Drawn]


def lay_out(chart: Chart) -> Layout:
    x_ticks = [(_place(tick, chart.x, LEFT, RIGHT), format(tick, chart.x.style)) for tick in chart.x.ticks]
    y_ticks = [(_place(tick, chart.y, BOTTOM, TOP), format(tick, chart.y.style)) for tick in chart.y.ticks]
    return Layout(x_ticks, y_ticks, [_draw(chart, series) for series in chart.series])


def _draw(chart: Chart, series: Series) -> Drawn:
    def at(x: float, y: float) -> tuple[float, float]:
        return _place(x, chart.x, LEFT, RIGHT), _place(y, chart.y, BOTTOM, TOP)

    def path(points: Iterable[tuple[float, float]]) -> str:
        return " ".join("{},{}".format(*at(x, y)) for x, y in points)

    edges = [(x, low, high) for (x, _), (low, high) in zip(series.points, series.band, strict=False)]
    band = [(x, low) for x, low, _ in edges] + [(x, high) for x, _, high in reversed(edges)]
    marks = [(*at(x, y), f"{series.name}: {x:.4g}, {y:.4g}") for x, y in series.points if series.marked]
    return Drawn(series, path(series.points), path(band), marks)


def _place(value: float, axis: Axis, start: float, end: float) -> float:
    """A value beyond the axis is drawn at its end."""
    share = (value - axis.ticks[0]) / ((axis.ticks[-1] - axis.ticks[0]) or 1)
    return round(start + min(1, max(0, share)) * (end - start), 1)
