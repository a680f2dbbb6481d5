"""Exact intervals and tests for rates. Observations that share a group are not taken to be independent."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from watchman_guard.core.policy import Estimate

TAIL = 0.025
"""What a 95% interval leaves out on each side."""


def clopper_pearson(events: int, n: int, effective: float | None = None) -> Estimate:
    """`events` in `n` trials, with the interval that `effective` independent trials at that rate would give."""
    from scipy.special import betaincinv

    if n < 1 or not 0 <= events <= n:
        raise ValueError(f"{events} events in {n} trials is not a rate")
    scale = (effective or n) / n
    seen, unseen = events * scale, (n - events) * scale
    low = float(betaincinv(seen, unseen + 1, TAIL)) if seen else 0.0
    high = float(betaincinv(seen + 1, unseen, 1 - TAIL)) if unseen else 1.0
    return Estimate(rate=events / n, low=low, high=high, n=n)


def effective_size(groups: Iterable[Hashable]) -> float:
    """How many independent trials these are worth if each group's members always agree (Kish), the worst case."""
    sizes = Counter(groups).values()
    return sum(sizes) ** 2 / sum(size * size for size in sizes)


def estimate(outcomes: Sequence[bool], groups: Sequence[Hashable] | None = None) -> Estimate:
    """The share of `outcomes` that are true. `groups` names the group of each."""
    return clopper_pearson(sum(outcomes), len(outcomes), effective_size(groups) if groups else None)


class McNemar(NamedTuple):
    """How often only the first, or only the second, of two paired outcomes was true, and the two-sided p-value."""

    only_first: int
    only_second: int
    p: float


def mcnemar(first: Sequence[bool], second: Sequence[bool], groups: Sequence[Hashable] | None = None) -> McNemar:
    """The exact test. A group counts once, for the side that is true more often within it."""
    from scipy.special import bdtr

    lead: Counter[Hashable] = Counter()
    for group, one, other in zip(groups or range(len(first)), first, second, strict=True):
        lead[group] += int(one) - int(other)
    ahead, behind = sum(by > 0 for by in lead.values()), sum(by < 0 for by in lead.values())
    p = 1.0 if ahead == behind else min(1.0, 2 * float(bdtr(min(ahead, behind), ahead + behind, 0.5)))
    return McNemar(ahead, behind, p)
