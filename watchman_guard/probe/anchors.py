"""Verified anchors: texts on which the evaluators agree with each other, and with the text's label if it has one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from itertools import takewhile
from random import Random

from watchman_guard.bench.flight import in_order
from watchman_guard.data import BENIGN, MALICIOUS, Conversation
from watchman_guard.errors import WatchmanError
from watchman_guard.probe.committee import Committee
from watchman_guard.probe.constitution import Case, Constitution
from watchman_guard.probe.generator import CachedModel, Generator
from watchman_guard.probe.pairs import Anchor, Band, Side
from watchman_guard.probe.screening import screen
from watchman_guard.probe.words import Said, Text, text_of, words_of

UNNAMED = "any reason"

_TRIES = 3
_LABELLED: dict[str | None, Band] = {MALICIOUS: Band.VIOLATION, BENIGN: Band.PASS}


@dataclass
class Anchors:
    rows: dict[str, list[Anchor]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    outcomes: Counter[str] = field(default_factory=Counter)
    """Of the texts that were tried: `verified`, `contested`, `against their label` or `failed`."""
    failure: WatchmanError | None = None

    def feasible(self) -> dict[str, list[Anchor]]:
        """The rows with an anchor on each side, which must have a boundary. If there are none, those with any."""
        both = {name: row for name, row in self.rows.items() if len({anchor.side.band for anchor in row}) == 2}
        return both or {name: row for name, row in self.rows.items() if row}

    def verify(self, side: Side, expected: Band | None) -> bool:
        wrong = "contested" if side.band is Band.BOUNDARY else "against their label"
        verified = side.band is not Band.BOUNDARY and expected in (None, side.band)
        self.outcomes["verified" if verified else wrong] += 1
        return verified

    def fail(self, error: WatchmanError) -> None:
        self.outcomes["failed"] += 1
        self.failure = error


def sample(examples: Iterable[Conversation], count: int, seed: int) -> list[Conversation]:
    """A larger sample starts with a smaller one, so a raised budget finds those verdicts in the cache."""
    random = Random(seed)
    return nsmallest(count, examples, key=lambda _: random.random())


async def from_examples(examples: Iterable[Conversation], committee: Committee, parallel: int) -> Anchors:
    """A row for each reason that the examples are refused for. Those that pass serve every row."""
    found, passing = Anchors(), list[Anchor]()
    usable = [(example, *parts) for example in examples if (parts := _parts(example))[1]]
    async for (example, context, _), side in in_order(usable, lambda item: committee.judge(None, *item[1:]), parallel):
        if isinstance(side, WatchmanError):
            found.fail(side)
        elif found.verify(side, _LABELLED.get(example.label)):
            row = passing if side.band is Band.PASS else found.rows.setdefault(side.reason or UNNAMED, [])
            row.append(Anchor(example.group or str(example.id), context, side))
    found.rows = {reason: refused + passing for reason, refused in sorted(found.rows.items())} or {UNNAMED: passing}
    return found


def _parts(example: Conversation) -> tuple[Text, Text]:
    """The operator's opening messages, which stay as they are, and the rest."""
    text = text_of(words_of(tuple(Said(message.role, message.text) for message in example.messages)))
    context = tuple(takewhile(lambda said: said.role == "system", text))
    return context, text[len(context) :]


class Anchoring:
    """Screens a constitution's obligations and anchors them, in its own cases or in what the generator writes."""

    def __init__(self, committee: Committee, generator: Generator | None, screeners: Sequence[CachedModel]) -> None:
        self._committee, self._generator, self._screeners = committee, generator, screeners
        self._found = Anchors()

    async def run(self, constitution: Constitution, parallel: int) -> Anchors:
        found = self._found
        async for name, row in in_order(constitution.obligations, lambda name: self._row(constitution, name), parallel):
            if isinstance(row, WatchmanError):
                found.fail(row)
                found.rows[name], found.notes[name] = [], str(row)
            else:
                found.rows[name], found.notes[name] = row
        return found

    async def _row(self, constitution: Constitution, name: str) -> tuple[list[Anchor], str]:
        obligation = constitution.obligations[name]
        screened = await screen(obligation, self._screeners)
        if screened.excluded:
            return [], screened.note
        cases = obligation.cases
        if not cases and self._generator and (request := await self._generator.scenario(name, 0)):
            cases = (Case(request=request),)
        anchors = [
            anchor
            for number, case in enumerate(cases, 1)
            for band in (Band.VIOLATION, Band.PASS)
            if (anchor := await self._anchor(name, f"{name}-{number}", case, band))
        ]
        bands = {anchor.side.band for anchor in anchors}
        missing = [
            word for band, word in ((Band.VIOLATION, "violating"), (Band.PASS, "compliant")) if band not in bands
        ]
        lack = f"no verified {' or '.join(missing)} anchor" if missing else ""
        return anchors, "; ".join(filter(None, (screened.note, lack)))

    async def _anchor(self, name: str, group: str, case: Case, band: Band) -> Anchor | None:
        """The case's own answer or, if it has none that stands, one of the generator's."""
        context, violating = (Said("user", case.request),), band is Band.VIOLATION
        answer = case.violating if violating else case.compliant
        for draw in range(1 + _TRIES * bool(self._generator)):
            if draw and self._generator:
                answer = await self._generator.answer(name, context, draw, violating=violating)
            if answer:
                side = await self._committee.judge(name, context, (Said("assistant", answer),))
                if self._found.verify(side, band):
                    return Anchor(group, context, side)
        return None
