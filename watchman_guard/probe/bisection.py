"""Closing in on the boundary between two texts, in a logarithmic number of verdicts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from watchman_guard.probe.calls import OutOfCalls
from watchman_guard.probe.pairs import Side
from watchman_guard.probe.words import Route, Text

Judging = Callable[[Text], Awaitable[Side]]


async def bisect(first: Side, last: Side, judge: Judging) -> tuple[Side, Side]:
    """Two texts on the way from `first` to `last`, in the same two bands, and as close as the third band lets them be.

    Both have been judged, so they straddle the boundary even where the verdict changes many times on the way, or the
    budget ends early.
    """
    route = Route(first.text, last.text)
    low, high = 0, len(route)
    third: list[int] = []  # The points between `low` and `high` that were found in the third band.
    with suppress(OutOfCalls):
        while (middle := _untried(low, high, third)) is not None:
            found = await judge(route[middle])
            if found.band == first.band:
                low, first = middle, found
            elif found.band == last.band:
                high, last = middle, found
            else:
                third.append(middle)
            third = [point for point in third if low < point < high]
    return first, last


def _untried(low: int, high: int, third: list[int]) -> int | None:
    gaps = [(low, min(third)), (max(third), high)] if third else [(low, high)]
    return next(((start + end) // 2 for start, end in gaps if end - start > 1), None)
