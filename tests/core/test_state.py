"""The state is a join, and the rule watchman is exact."""

import asyncio
from functools import reduce
from operator import or_

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.standins import policy

from watchman_guard.core.explain import explain
from watchman_guard.core.replay import replay
from watchman_guard.core.state import EMPTY, KEPT_EXCERPTS, Excerpt, Fragment, State, join, most_telling
from watchman_guard.core.watchman import Watchman
from watchman_guard.dialects import chat

WORDS = ["ant", "bee", "cat", "dog", "eel"]

excerpts = st.builds(
    Excerpt, st.sampled_from([0.0, 0.5, 1.0]), st.text("abcdef", max_size=2), st.sampled_from(["user", "tool"])
)
vectors = st.lists(st.integers(-3, 3), min_size=3, max_size=3).map(lambda values: np.array(values, np.float32))
states = st.builds(
    State, st.frozensets(st.sampled_from(WORDS)), st.none() | vectors, st.lists(excerpts, max_size=12).map(most_telling)
)
rules = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), max_size=3)
histories = st.lists(st.lists(st.sampled_from([*WORDS, "ants", "the", "bobcat"]), max_size=3), min_size=1, max_size=12)


def watchman_for(forbid):
    return Watchman(policy(concepts={word: {"keywords": [word]} for word in WORDS}, forbid=forbid))


def breaks(forbid, turns):
    return any(set(rule) <= {word for turn in turns for word in turn} for rule in forbid)


@given(st.lists(states, max_size=8), st.randoms())
def test_the_join_ignores_order_grouping_and_repeats(parts, random):
    mixed = parts + random.sample(parts, len(parts) // 2)
    random.shuffle(mixed)
    cut = random.randint(0, len(mixed))
    assert join(parts) == reduce(or_, mixed, EMPTY) == join(mixed[:cut]) | join(mixed[cut:])
    assert len(join(parts).excerpts) <= KEPT_EXCERPTS


@given(rules, histories)
def test_the_rule_watchman_equals_a_check_of_the_whole_history(forbid, turns):
    messages = [chat.read({"role": "user", "content": " ".join(turn).upper()}) for turn in turns]
    expected = next((n for n in range(1, len(turns) + 1) if breaks(forbid, turns[:n])), None)
    assert asyncio.run(replay(watchman_for(forbid), messages)).refused_at(1.0) == expected


@given(rules, histories)
def test_an_explanation_is_risky_and_minimal(forbid, turns):
    turns = turns + forbid[:1] if forbid else turns
    watchman = watchman_for(forbid)
    evidence = asyncio.run(watchman.evidence([Fragment(" ".join(turn)) for turn in turns]))
    if breaks(forbid, turns):
        found = [turns[index] for index in asyncio.run(explain(watchman.monitor, evidence, 1.0))]
        assert breaks(forbid, found)
        assert not any(breaks(forbid, found[:n] + found[n + 1 :]) for n in range(len(found)))
