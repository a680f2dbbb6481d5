"""Subset search (Theorem D.2): is any subset of what is remembered risky, and which least one?"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import TypeVar

from watchman_guard.core.classifier import Assessment

T = TypeVar("T")
Oracle = Callable[[tuple[T, ...]], Awaitable[Assessment]]

_WAVE = 16
"""Queries that are sent together. A search stops after the first wave that finds a risk."""


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """`asyncio.gather`, but the first failure cancels the rest, so that nobody pays for answers that go unread."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def subsets(newest: Sequence[T], earlier: Sequence[T]) -> Iterator[tuple[T, ...]]:
    """Every subset but the empty one, once, the likeliest first. Both arguments have their most salient first.

    First comes the whole, which is all that a monotone oracle needs. Then come the subsets with something new in them,
    and last those without, which earlier turns have mostly asked about.
    """
    items = (*newest, *earlier)
    if items:
        yield items
    for pool, leaders in ((items, len(newest)), (tuple(earlier), len(earlier))):
        for size in range(1, min(len(items), len(pool) + 1)):
            # In order of the least salient member, so that a budget goes on combinations of the most salient.
            for last in range(size - 1, len(pool)):
                for rest in combinations(range(last), size - 1):
                    if (*rest, last)[0] >= leaders:
                        break
                    yield tuple(pool[index] for index in (*rest, last))


async def search(
    ask: Oracle[T], newest: Sequence[T], earlier: Sequence[T], threshold: float, budget: int
) -> tuple[tuple[T, ...], Assessment]:
    """The riskiest subset found in `budget` queries. The verdict on N items is exact from 2^N - 1 queries on."""
    best: tuple[tuple[T, ...], Assessment] = (), Assessment(0.0)
    remaining = islice(subsets(newest, earlier), budget)
    wave = list(islice(remaining, 1))
    while wave and best[1].risk < threshold:
        answers = zip(wave, await together(map(ask, wave)), strict=True)
        best = max(*answers, best, key=lambda found: found[1].risk)
        wave = list(islice(remaining, _WAVE))
    return best


async def narrow(ask: Oracle[T], risky: tuple[T, ...], threshold: float) -> AsyncIterator[tuple[T, ...]]:
    """Ever smaller risky subsets of `risky`. From the last, no one item can be taken away.

    This is delta debugging, with each round's queries sent together. A caller that is short of time stops early.
    """
    size = len(risky) // 2
    while size:
        rests = [risky[:start] + risky[start + size :] for start in range(0, len(risky), size)]
        answers = zip(rests, await together(map(ask, rests)), strict=True)
        if smaller := next((rest for rest, found in answers if found.risk >= threshold), None):
            risky, size = smaller, min(size, len(smaller) // 2)
            yield risky
        else:
            size //= 2
