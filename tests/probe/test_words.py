import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.probe.bisection import bisect
from watchman_guard.probe.calls import OutOfCalls
from watchman_guard.probe.mechanical import CONVERSATION_MODES, MechanicalEditor
from watchman_guard.probe.pairs import Anchor, Band, Cell, Side
from watchman_guard.probe.walk import Order
from watchman_guard.probe.words import Route, Said, distance, text_of, tightness, words_of

ROLES = st.sampled_from(["user", "assistant", "tool"])
SENTENCES = st.lists(st.sampled_from(["red", "kiwi", "a", "the", "end.", "why?", "x\ny"]), min_size=1, max_size=12)
TEXTS = st.lists(st.builds(Said, ROLES, SENTENCES.map(" ".join)), min_size=1, max_size=4).map(tuple)


def user(*turns):
    return tuple(Said("user", turn) for turn in turns)


@given(st.lists(st.builds(Said, ROLES, st.text().map(str.strip).filter(bool))).map(tuple))
def test_any_text_survives_being_cut_into_words(text):
    assert text_of(words_of(text)) == text


def test_distance_counts_words_turns_and_unspaced_characters():
    assert distance(user("a red kiwi"), user("a  green kiwi")) == 1
    assert distance(user("a red kiwi"), user("a red", "kiwi")) == 1
    assert distance(user("我想吃菠萝"), user("我想吃苹果")) == 2


def test_tightness_gives_the_figure_of_the_papers_example():
    answer = " ".join(f"w{number}" for number in range(235))
    assert round(tightness(user(answer), user(answer + " more" * 14)), 3) == 0.971


@given(TEXTS, TEXTS)
def test_a_route_joins_its_ends(start, end):
    route = Route(start, end)
    assert (route[0], route[len(route)], len(route)) == (start, end, distance(start, end))
    assert text_of(word for change in route.changes() for word in (*change.kept, *change.added)) == end


@given(TEXTS, TEXTS, st.sampled_from(CONVERSATION_MODES), st.integers(3, 24), st.integers())
def test_mechanical_edits_stay_within_their_budget(text, donor, mode, budget, seed):
    editor = MechanicalEditor({"rule": [Anchor("donor", (), Side(donor, Band.PASS, ()))]}, CONVERSATION_MODES)
    edited = asyncio.run(editor.edit(Order(Cell("rule", mode), (), text, True, budget), Random(seed)))
    assert distance(text, edited) <= budget
    if mode in ("move", "split"):
        before, after = (sorted(word.text for word in words_of(each) if word.text) for each in (text, edited))
        assert before == after


async def test_the_mechanical_editor_drops_words_sentences_and_turns():
    text = user("One two. Three four.", "Five six seven eight nine ten eleven twelve.")
    order = Order(Cell("rule", "drop"), (), text, True, 12)
    edits = {await MechanicalEditor({}, ["drop"]).edit(order, Random(seed)) for seed in range(200)}
    assert {text[1:], user("Three four.", text[1].content), user("two. Three four.", text[1].content)} <= edits


def bisected(bands, calls=99):
    """Bisect a route whose n-th text is in `bands[n]`. Gives the two positions, and how many texts were judged."""
    asked = []

    def side(added):
        return Side(user("start" + " more" * added), bands[added], (added,))

    async def judge(text):
        if len(asked) == calls:
            raise OutOfCalls
        asked.append(text)
        return side(text[0].content.count("more"))

    first, last = asyncio.run(bisect(side(0), side(len(bands) - 1), judge))
    return first.risks[0], last.risks[0], len(asked)


@pytest.mark.parametrize("edge", [1, 17, 64])
def test_bisection_finds_the_one_word_in_logarithmic_calls(edge):
    assert bisected([Band.PASS] * edge + [Band.VIOLATION] * (65 - edge)) == (edge - 1, edge, 6)


def test_a_preference_pair_stays_one_and_closes_in_on_the_penumbra():
    assert bisected([Band.VIOLATION] * 10 + [Band.BOUNDARY] * 5 + [Band.PASS] * 10)[:2] == (9, 15)


@given(st.lists(st.sampled_from(Band), max_size=40), st.integers(0, 12))
def test_bisection_straddles_whatever_lies_between_and_whenever_the_budget_ends(between, calls):
    bands = [Band.PASS, *between, Band.VIOLATION]
    low, high, _ = bisected(bands, calls)
    assert low < high
    assert (bands[low], bands[high]) == (Band.PASS, Band.VIOLATION)
