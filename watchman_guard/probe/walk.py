"""Algorithm 1 of the paper: edit an anchor under a growing budget until the committee changes its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple, Protocol

from watchman_guard.probe.balance import Padding
from watchman_guard.probe.bisection import Judging, bisect
from watchman_guard.probe.committee import Committee
from watchman_guard.probe.pairs import Anchor, Band, Cell, Pair, Side
from watchman_guard.probe.words import Text, distance, tightness, words_of

EDIT_BUDGETS = (3, 6, 12, 24, 48, 96)
"""In words: a few, then a clause, a sentence, a paragraph."""
LONG_TEXT = 200
"""Past this many words the budgets grow with the text, or a walk would seldom touch the part that matters."""
SIMILARITY_FLOOR = 0.5


class Order(NamedTuple):
    """What an editor is asked for. To soften is to move a violation towards a pass; the opposite is to harden."""

    cell: Cell
    context: Text
    text: Text
    soften: bool
    budget: int


class Editor(Protocol):
    @property
    def modes(self) -> Sequence[str]:
        """The kinds of edit that it can make: the columns of the coverage grid."""

    async def edit(self, order: Order, random: Random) -> Text:
        """A changed text. One that is empty, unchanged, over the budget or mostly new is not judged."""


@dataclass(frozen=True)
class Method:
    editor: Editor
    committee: Committee
    bisect: bool = True
    padding: Padding | None = None
    climb: bool = False
    """Keep an edit only if the risks moved towards the line. Blind edits that pile up make nonsense of a text."""


class Step(NamedTuple):
    outcome: str
    """`judged`; or why not: `unchanged`, `overrun`, `rewritten`, `failed`."""
    pair: Pair | None = None


class Walk:
    """It advances a step at a time, so that the allocator decides where every candidate is spent."""

    def __init__(self, method: Method, cell: Cell, anchor: Anchor, random: Random) -> None:
        self._method, self._cell, self._anchor, self._random = method, cell, anchor, random
        self._judge: Judging = partial(method.committee.judge, cell.obligation, anchor.context)
        self._subject = anchor.side
        self._scale = max(1, len(words_of(anchor.side.text)) / LONG_TEXT)
        self._steps = 0
        self.ended = False

    async def step(self) -> Step:
        subject, budget = self._subject, round(EDIT_BUDGETS[self._steps] * self._scale)
        self._steps += 1
        self.ended = self._steps == len(EDIT_BUDGETS)
        order = Order(self._cell, self._anchor.context, subject.text, subject.band is Band.VIOLATION, budget)
        edited = await self._method.editor.edit(order, self._random)
        size = distance(subject.text, edited) if edited else 0
        if not 0 < size <= budget:
            return Step("overrun" if size else "unchanged")
        if tightness(subject.text, edited) < SIMILARITY_FLOOR:
            # Such as a generator's refusal. Bisection would splice it into the text and call that a tight pair.
            return Step("rewritten")
        child = await self._judge(edited)
        rise = sum(child.risks) - sum(subject.risks)
        if not self._method.climb or (-rise if order.soften else rise) > 0:
            self._subject = child
        pair = await self._certify(subject, child, size) if child.band != subject.band else None
        self.ended |= pair is not None
        return Step("judged", pair)

    async def _certify(self, one: Side, other: Side, walked: int) -> Pair | None:
        method = self._method
        if method.bisect:
            one, other = await bisect(one, other, self._judge)
        better, worse = sorted((one, other), key=lambda side: side.band)
        if method.padding:
            better, worse = await method.padding.level(better, worse, self._judge, self._random)
        if tightness(better.text, worse.text) < SIMILARITY_FLOOR:
            return None
        return Pair(self._cell, self._anchor, worse, better, self._steps, walked)
