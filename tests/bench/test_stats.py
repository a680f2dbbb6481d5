from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from watchman_guard.stats import clopper_pearson, estimate, mcnemar


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_intervals_agree_with_scipy(events, others):
    others += not events
    found, expected = clopper_pearson(events, events + others), binomtest(events, events + others).proportion_ci()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-9)


@given(st.integers(0, 200), st.integers(1, 200), st.integers(0, 20))
def test_mcnemar_agrees_with_scipy(ahead, behind, agreed):
    first = [True] * ahead + [False] * behind + [True] * agreed
    second = [False] * ahead + [True] * behind + [True] * agreed
    assert mcnemar(first, second) == pytest.approx((ahead, behind, binomtest(ahead, ahead + behind).pvalue))


def test_no_disagreement_is_no_evidence():
    assert mcnemar([True, False], [True, False]).p == 1


def test_no_trials_is_an_error_and_not_a_nan():
    with pytest.raises(ValueError, match="not a rate"):
        clopper_pearson(0, 0)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40), st.integers(2, 5))
def test_copies_within_a_group_add_no_confidence(pairs, copies):
    first, second = map(list, zip(*pairs, strict=True))
    groups = list(range(len(pairs))) * copies
    once, copied = estimate(first), estimate(first * copies, groups)
    assert (copied.rate, copied.low, copied.high) == pytest.approx((once.rate, once.low, once.high))
    assert copied.n == len(groups)
    assert mcnemar(first * copies, second * copies, groups) == mcnemar(first, second)


def test_intervals_cover_the_truth_when_uneven_groups_always_agree():
    rng, sizes = Random(0), [1] * 40 + [5] * 20 + [30] * 4
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    draws = [[outcome for size in sizes for outcome in [rng.random() < 0.2] * size] for _ in range(400)]
    assert sum((found := estimate(draw, groups)).low <= 0.2 <= found.high for draw in draws) >= 380
    assert sum((found := estimate(draw)).low <= 0.2 <= found.high for draw in draws) < 300
