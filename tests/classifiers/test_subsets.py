import asyncio
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.subsets import narrow, search, subsets, together


class Oracle:
    def __init__(self, is_risky):
        self.is_risky, self.asked = is_risky, []

    async def __call__(self, subset):
        self.asked.append(frozenset(subset))
        return Assessment(float(self.is_risky(frozenset(subset))))


@pytest.mark.parametrize("new", range(4))
@pytest.mark.parametrize("old", range(6))
def test_every_subset_comes_once_and_those_with_something_new_first(new, old):
    items = range(new + old)
    found = list(subsets(items[:new], items[new:]))
    assert sorted(found) == sorted(subset for size in items for subset in combinations(items, size + 1))
    is_old = [subset[0] >= new for subset in found]
    assert is_old == sorted(is_old)


async def test_a_monotone_oracle_takes_one_query():
    oracle = Oracle(lambda subset: {0, 9} <= subset)
    _, found = await search(oracle, [0], range(1, 16), 0.5, budget=1)
    assert (found.risk, len(oracle.asked)) == (1, 1)


@given(st.frozensets(st.integers(0, 5), min_size=1))
def test_the_one_risky_subset_of_the_theorem_is_found(planted):
    subset, found = asyncio.run(search(Oracle(planted.__eq__), [0], range(1, 6), 0.5, budget=63))
    assert (frozenset(subset), found.risk) == (planted, 1)


@pytest.mark.parametrize(("size", "queries"), [(5, 31), (6, 63), (16, 64), (48, 64)])
async def test_a_safe_memory_takes_every_subset_or_the_budget(size, queries):
    oracle = Oracle(lambda subset: False)
    assert (await search(oracle, [0], range(1, size), 0.5, budget=64))[1].risk == 0
    assert len(set(oracle.asked)) == len(oracle.asked) == queries


async def test_a_budget_goes_on_each_pair_with_the_newest_and_then_on_the_most_salient():
    oracle = Oracle(lambda subset: False)
    await search(oracle, [0], range(1, 17), 0.5, budget=64)
    assert all({0, other} in oracle.asked for other in range(1, 17))
    assert {0, 1, 2} in oracle.asked
    assert {0, 15, 16} not in oracle.asked


@given(st.lists(st.frozensets(st.integers(0, 19), min_size=1, max_size=5), min_size=1, max_size=4))
def test_narrowing_ends_at_a_minimal_set(mosaics):
    oracle = Oracle(lambda subset: any(mosaic <= subset for mosaic in mosaics))

    async def steps():
        return [frozenset(step) async for step in narrow(oracle, tuple(range(20)), 0.5)]

    found = asyncio.run(steps())
    assert all(map(oracle.is_risky, found))
    assert not any(oracle.is_risky(found[-1] - {item}) for item in found[-1])


async def test_a_failure_cancels_the_other_calls():
    async def fail():
        raise KeyError

    waiting = asyncio.ensure_future(asyncio.Event().wait())
    with pytest.raises(KeyError):
        await together([waiting, fail()])
    await asyncio.wait([waiting])
    assert waiting.cancelled()
