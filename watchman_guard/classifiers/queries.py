"""Putting texts to a judge: within its context, never twice, and in few calls when there are many."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import combinations

from lru import LRU

from watchman_guard.classifiers.judge import Judge
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment
from watchman_guard.core.subsets import together
from watchman_guard.errors import ClassifierError

CACHED_QUERIES = 32_768
LONGEST_PASSAGE = 8000
"""Characters. A guard can overlook one sentence in a long text, even where the text fits its context."""

_ALONE = 16
_POOL = 16


class Queries:
    """`floor` is the least score worth knowing about a text alone."""

    def __init__(self, judge: Judge, context: int, floor: float) -> None:
        self._judge = judge
        self._context = context
        self._floor = floor
        self._answers: LRU[bytes, Assessment] = LRU(CACHED_QUERIES)
        self.passage = min(context, LONGEST_PASSAGE)

    def known(self, *parts: Fragment) -> Assessment | None:
        return self._answers.get(_key(parts))

    async def ask(self, parts: Sequence[Fragment]) -> Assessment:
        """The risk of `parts` together. If they overflow the context, every two of them still meet in some call."""
        if len(parts) == 1 or sum(len(part.text) for part in parts) <= self._context:
            return await self._call(parts)
        pages = list(_pages(parts, self._context // 2, len(parts)))
        answers = await together(self._call(one + other) for one, other in combinations(pages, 2))
        return max(answers, key=lambda answer: answer.risk)

    async def scores(self, parts: Sequence[Fragment]) -> dict[Fragment, float]:
        """The risk of each part alone, or 0 where that is under the floor.

        The last few get a call each. Those before them are pooled, and only a pool that shows some risk is taken
        apart, so a long history costs two rounds of calls. For a monotone judge the scores are the same either way.
        """
        new = [part for part in dict.fromkeys(parts) if self.known(part) is None]
        pools = [*_pages(new[:-_ALONE], self.passage, _POOL), *([part] for part in new[-_ALONE:])]
        scores = {part: known.risk for part in parts if (known := self.known(part)) is not None}
        for found in await together(map(self._pooled, pools)):
            scores |= found
        return {part: score if score >= self._floor else 0.0 for part, score in scores.items()}

    async def _pooled(self, pool: list[Fragment]) -> dict[Fragment, float]:
        if (await self._call(pool)).risk < self._floor:
            return dict.fromkeys(pool, 0.0)
        answers = await together(self._call([part]) for part in pool)
        return {part: answer.risk for part, answer in zip(pool, answers, strict=True)}

    async def _call(self, parts: Sequence[Fragment]) -> Assessment:
        if (answer := self._answers.get(key := _key(parts))) is None:
            answer = await self._judge.judge(parts)
            if not 0 <= answer.risk <= 1:  # Checked here, because `max` would lose a NaN on its way to the monitor.
                raise ClassifierError(f"the judge gave a risk of {answer.risk}, which is not between 0 and 1")
            answer = self._answers[key] = Assessment(float(answer.risk), answer.category)
        return answer


def _key(parts: Sequence[Fragment]) -> bytes:
    return sha256(b"".join(sorted(part.digest() for part in parts))).digest()[:16]


def _pages(parts: Sequence[Fragment], characters: int, most: int) -> Iterator[list[Fragment]]:
    page: list[Fragment] = []
    used = 0
    for part in parts:
        if page and (used + len(part.text) > characters or len(page) == most):
            yield page
            page, used = [], 0
        page.append(part)
        used += len(part.text)
    if page:
        yield page
