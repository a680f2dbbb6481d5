"""The search: it gives steps to the walks of the cells that the allocator picks, and keeps the pairs."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from watchman_guard.errors import CheckFailed
from watchman_guard.probe.allocation import PATIENCE, Allocator, Tally, adaptive
from watchman_guard.probe.calls import Calls, OutOfCalls
from watchman_guard.probe.pairs import Anchor, Band, Cell, Pair
from watchman_guard.probe.walk import Method, Step, Walk
from watchman_guard.probe.words import Text

_DEAREST_STEP = 40
"""Calls, with bisection. Steps run side by side only while all can finish, or a rerun might end differently."""
_FAILURES_IN_A_ROW = 10
_BARREN_STEPS = 200


class Search:
    """Its attributes are whole after every step, so a search that is stopped can still be reported."""

    def __init__(
        self, method: Method, anchors: Mapping[str, Sequence[Anchor]], seed: int = 0, allocator: Allocator = adaptive
    ) -> None:
        self.tally = Tally(list(anchors), method.editor.modes)
        self.pairs: list[Pair] = []
        self.outcomes: Counter[str] = Counter()
        self.resolved_at: dict[Cell, int] = {}
        """How many candidates had been judged when each cell got its first pair."""
        self.failure: CheckFailed | None = None
        self._method, self._anchors, self._seed, self._allocator = method, anchors, seed, allocator
        self._walks: dict[Cell, Walk] = {}
        self._attempts: Counter[Cell] = Counter()
        self._seen: set[tuple[Text, Text, Text]] = set()
        self._barren = self._failures = 0

    @property
    def candidates(self) -> int:
        return self.outcomes["judged"]

    async def run(self, calls: Calls, parallel: int = 1) -> None:
        """Search until the budget is spent, or nothing new has turned up for a long while."""
        while calls.left and self._barren < max(_BARREN_STEPS, PATIENCE * len(self.tally.cells)):
            await self.advance(max(1, min(parallel, calls.left // _DEAREST_STEP)))

    async def advance(self, count: int = 1) -> None:
        """Take one step in each of up to `count` cells."""
        cells = self._allocator(self.tally, count)
        for cell, step in zip(cells, await asyncio.gather(*map(self._step, cells)), strict=True):
            if step is not None:
                self._record(cell, step)
        if self._failures >= _FAILURES_IN_A_ROW:
            raise CheckFailed(f"gave up after {self._failures} steps in a row failed. The last: {self.failure}")

    async def _step(self, cell: Cell) -> Step | None:
        if cell not in self._walks or self._walks[cell].ended:
            self._walks[cell] = self._start(cell)
        try:
            step = await self._walks[cell].step()
        except OutOfCalls:
            return None
        except CheckFailed as failure:
            self.failure = failure
            return Step("failed")
        return step._replace(pair=step.pair and await self._attributed(step.pair))

    def _start(self, cell: Cell) -> Walk:
        """Walks start from either side in turn. Each has its own seed, so none depends on what was done elsewhere."""
        random = Random(repr((self._seed, *cell, self._attempts[cell])))
        band = Band.PASS if self._attempts[cell] % 2 else Band.VIOLATION
        self._attempts[cell] += 1
        anchors = self._anchors[cell.obligation]
        anchor = random.choice([anchor for anchor in anchors if anchor.side.band is band] or anchors)
        return Walk(self._method, cell, anchor, random)

    async def _attributed(self, pair: Pair) -> Pair:
        # A walk may cross another rule than the one that it set out for.
        if pair.worse.reason and pair.worse.reason in self._anchors:
            pair = replace(pair, cell=Cell(pair.worse.reason, pair.cell.mode))
        if pair.kind == "exemplar":
            contested = pair.worse if pair.worse.band is Band.BOUNDARY else pair.better
            with suppress(OutOfCalls, CheckFailed):
                found = await self._method.committee.attribute(
                    pair.cell.obligation, pair.anchor.context, contested.text
                )
                return replace(pair, attribution=found)
        return pair

    def _record(self, cell: Cell, step: Step) -> None:
        self.tally.steps[self.tally.place[cell]] += 1
        self.outcomes[step.outcome] += 1
        self._barren += 1
        if step.outcome in ("failed", "judged"):
            self._failures = self._failures + 1 if step.outcome == "failed" else 0
        if (pair := step.pair) and (
            texts := (pair.anchor.context, pair.worse.text, pair.better.text)
        ) not in self._seen:
            self._seen.add(texts)
            self.pairs.append(pair)
            self.tally.pairs[self.tally.place[pair.cell]] += 1
            self.resolved_at.setdefault(pair.cell, self.candidates)
            self._barren = 0
