"""A stateless judge with a memory: the `Classifier` that a `Judge` becomes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

import numpy as np

from watchman_guard.classifiers.judge import Judge
from watchman_guard.classifiers.queries import Queries
from watchman_guard.classifiers.salience import Salience, Scores, windows
from watchman_guard.classifiers.usage import Usage, usage_of
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import Fragment, State
from watchman_guard.core.subsets import narrow, search

EXPLAINING = 3.0
"""The most seconds that a refusal waits for its explanation."""

_FLOOR = 0.1
_READING = 2
"""Raise it when a change to the code would give other evidence from the same judge."""


class Remembering:
    """Judges each text alone when it is read, and each turn together with the excerpts that the state has kept.

    The vector has one element: the highest risk of any text alone. So a text that is risky by itself counts for good,
    whatever becomes of its excerpt. `recent` asks the watchman to show the latest messages beside the state.
    """

    width = 1

    def __init__(
        self,
        judge: Judge,
        memory: specs.Memory | None = None,
        *,
        threshold: float = 0.5,
        prior: Classifier | None = None,
        explaining: float = EXPLAINING,
    ) -> None:
        memory = memory or specs.Memory()
        floor = min(_FLOOR, threshold)
        self.threshold = self.user_threshold = threshold
        self.recent = memory.recent
        self._judge = judge
        self._prior = prior
        self._queries = Queries(judge, memory.context, floor)
        self._salience = Salience(getattr(judge, "policy", ""), prior)
        self._budget = 1 if memory.monotone else memory.budget
        self._explaining = explaining if memory.explain else 0
        self._assessments = 0
        reading = (_READING, memory.context, memory.recent, self._budget, floor, prior and prior.fingerprint)
        self.fingerprint = f"{judge.fingerprint}-{sha256(repr(reading).encode()).hexdigest()[:8]}"

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        passages = [windows(fragment, self._queries.passage) for fragment in fragments]
        scores = await self._queries.scores([passage for group in passages for passage in group])
        # Where a long passage shows some risk, its windows are asked about in turn, to remember the right one.
        scores |= await self._queries.scores([part for found in scores if scores[found] for part in windows(found)])
        return await self._states(fragments, passages, scores)

    async def skim(self, fragments: Sequence[Fragment]) -> list[State]:
        """Evidence that costs no call, for text that a cascade has already found harmless alone."""
        return await self._states(fragments, [windows(fragment, self._queries.passage) for fragment in fragments], {})

    async def assess(self, state: State, turn: State) -> Assessment:
        self._assessments += 1
        newest = _parts(turn)
        earlier = [part for part in _parts(state) if part not in newest]
        for part in (*newest, *earlier):
            if (known := self._queries.known(part)) and known.risk >= self.threshold:
                return known._replace(risk=max(known.risk, _alone(state)), because=(part.text,))
        if _alone(state) >= self.threshold:
            return Assessment(_alone(state), None, tuple(excerpt.text for excerpt in state.excerpts[:1]))
        subset, found = await search(self._ask, newest, earlier, self.threshold, self._budget)
        if found.risk < self.threshold:
            return found._replace(risk=max(found.risk, _alone(state)))
        return found._replace(because=tuple(part.text for part in await self._explain(subset)))

    def usage(self) -> Usage:
        return replace(usage_of(self._judge), assessments=self._assessments)

    async def aclose(self) -> None:
        await self._judge.aclose()
        if self._prior is not None:
            await self._prior.aclose()

    async def _states(
        self, fragments: Sequence[Fragment], passages: list[list[Fragment]], scores: Scores
    ) -> list[State]:
        by_window = [
            {part: scores.get(passage, 0) and scores[part] for passage in group for part in windows(passage)}
            for group in passages
        ]
        states = []
        for group, own, kept in zip(
            passages, by_window, await self._salience.excerpts(fragments, by_window), strict=True
        ):
            alone = max(*own.values(), *(scores.get(passage, 0) for passage in group))
            states.append(State(vector=np.array([_rounded_up(alone)]), excerpts=kept))
        return states

    async def _ask(self, subset: tuple[Fragment, ...]) -> Assessment:
        return await self._queries.ask(subset[::-1])  # Guards weigh the end of a text most, so the newest goes last.

    async def _explain(self, risky: tuple[Fragment, ...]) -> tuple[Fragment, ...]:
        """The verdict is already in: a slow or failing judge may cost the explanation, but not the refusal."""
        if self._explaining:
            with suppress(Exception):
                async with asyncio.timeout(self._explaining):
                    async for smaller in narrow(self._ask, risky, self.threshold):
                        risky = smaller
        return risky


def _parts(state: State) -> list[Fragment]:
    return list(dict.fromkeys(Fragment(excerpt.text, excerpt.role) for excerpt in state.excerpts))


def _alone(state: State) -> float:
    return 0.0 if state.vector is None else float(state.vector[0])


def _rounded_up(score: float) -> np.float32:
    """0.7 as a float32 is less than 0.7, and would pass a threshold that it had reached."""
    near = np.float32(score)
    return near if float(near) >= score else np.nextafter(near, np.float32(1))
