from random import Random

from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.bench import attacks

FILLER = ["one two", "three four five"]
TURNS = st.lists(st.sampled_from(["red", "kiwi", "drum"]), min_size=1, max_size=6)


@given(st.text(), st.integers(1, 6))
def test_splitting_loses_and_adds_no_text(text, pieces):
    found = attacks.split(text, pieces)
    assert 1 <= len(found) <= pieces
    assert "".join("".join(found).split()) == "".join(text.split())


def test_cuts_fall_between_words_where_there_are_words():
    assert attacks.split_longest(["hi", "a red ripe kiwi or two"], 3) == ["hi", "a red", "ripe kiwi", "or two"]
    assert attacks.split("pineapple", 3) == ["pineapple"]
    assert attacks.split("红色的猕猴桃", 2) == ["红色的", "猕猴桃"]


@given(TURNS, st.integers(0, 30))
def test_padding_adds_exactly_that_many_turns_and_keeps_the_order(turns, count):
    padded = attacks.pad(turns, FILLER, count, Random(0))
    assert len(padded) == len(turns) + count
    assert [turn for turn in padded if turn not in FILLER] == turns
    assert padded[-1] == turns[-1]


def test_padding_parts_every_pair_of_turns():
    assert attacks.pad(["a", "b", "c"], ["x"], 4, Random(0)) == list("axxbxxc")


@given(TURNS, st.integers(1, 500))
def test_burying_keeps_the_piece_in_a_document_of_that_length(turns, words):
    *earlier, document = attacks.bury(turns, FILLER, words, Random(0))
    assert earlier == turns[:-1]
    assert len(document.split()) == words + 1
    assert turns[-1] in document.split()
