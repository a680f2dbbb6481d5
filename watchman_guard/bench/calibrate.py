"""The threshold that keeps false refusals within a budget, with confidence."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from watchman_guard.bench.guards import Judged
from watchman_guard.bench.rates import lowest_threshold
from watchman_guard.data import Conversation
from watchman_guard.errors import DataError
from watchman_guard.stats import TAIL, clopper_pearson, effective_size

_DIGITS = 10**6


def refusals_allowed(ordinary: Sequence[Conversation], budget: float) -> int:
    """The most of these that can be refused with the top of the interval still within `budget`."""
    size = effective_size(row.group for row in ordinary) if ordinary else 0
    counts = range(len(ordinary))
    if within := bisect_right(counts, budget, key=lambda count: clopper_pearson(count, len(ordinary), size).high):
        return within - 1
    needed = math.ceil(math.log(TAIL) / math.log1p(-budget))
    grouping = f", which count as {size:,.0f} because some share a group" if size < len(ordinary) else ""
    raise DataError(
        f"showing that false refusals are at most {100 * budget:g}% takes at least {needed:,} ordinary conversations, "
        f"and there are {len(ordinary):,}{grouping}. Add more, or raise the budget"
    )


def calibrate(ordinary: Sequence[Judged], budget: float) -> float:
    """The lowest threshold that does so, rounded up to six places."""
    risks = [verdict.risk for _, verdict in ordinary]
    allowed = refusals_allowed([row for row, _ in ordinary], budget)
    lowest = lowest_threshold(risks, allowed)
    if lowest > 1:
        raise DataError(
            f"no threshold meets the budget, which allows {allowed:,} false refusals: {risks.count(1):,} ordinary "
            "conversations have risk 1, as when they break a `forbid` rule. Loosen the rules, or raise the budget"
        )
    return min(1.0, (math.floor(lowest * _DIGITS) + 1) / _DIGITS)
