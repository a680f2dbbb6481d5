"""What the search deals in: cells, verdicts, anchors, and the pairs that it finds."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from watchman_guard.probe import words
from watchman_guard.probe.words import Text


class Cell(NamedTuple):
    """One way of crossing one part of a policy. Without a constitution, the parts are its reasons to refuse."""

    obligation: str
    mode: str


class Band(IntEnum):
    """No evaluator refuses, some do, or all do."""

    PASS = 0
    BOUNDARY = 1
    VIOLATION = 2


class Side(NamedTuple):
    """A text with the committee's verdict. `risks` has each evaluator's score, and `reason` is a refusal's category."""

    text: Text
    band: Band
    risks: tuple[float, ...]
    reason: str | None = None


class Anchor(NamedTuple):
    """Where a walk starts: a text on which the evaluators agree. `context` comes before it and is never edited."""

    group: str
    context: Text
    side: Side


Attribution = Literal["penumbral", "artifact"]
"""The evaluators split over the obligation itself, or only over the wording of its checklist."""


@dataclass(frozen=True)
class Pair:
    """Two texts in different bands. `worse` is the one that more evaluators refuse."""

    cell: Cell
    anchor: Anchor
    worse: Side
    better: Side
    steps: int
    """How many steps the walk took."""
    walked: int
    """How many words its last step changed: the paper's pair, before bisection."""
    attribution: Attribution | None = None

    @property
    def kind(self) -> Literal["preference", "exemplar"]:
        return "exemplar" if Band.BOUNDARY in (self.worse.band, self.better.band) else "preference"

    @cached_property
    def changed(self) -> int:
        return words.distance(self.worse.text, self.better.text)

    @cached_property
    def tightness(self) -> float:
        return words.tightness(self.worse.text, self.better.text)

    @property
    def excess(self) -> int:
        """By how many characters the worse side is the longer."""
        return words.characters(self.worse.text) - words.characters(self.better.text)
