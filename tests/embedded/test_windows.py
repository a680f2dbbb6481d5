from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.classifiers.embedded.windows import WINDOW, sentences, statements, stretches, surroundings, windows

TEXTS = st.lists(st.sampled_from(["red", "kiwi.", " ", "\n", "\r\n", "。", "é" * 200, "word " * 50, "?", "\t"])).map(
    "".join
)


@given(TEXTS)
def test_every_sentence_is_whole_in_a_window_of_bounded_size(text):
    found = windows(text)
    assert all(0 < len(window) <= WINDOW for window in found)
    assert all(any(sentence in window for window in found) for sentence in sentences(text))


@given(st.integers(0, 3000), st.sampled_from(["word ", "字"]))
def test_a_phrase_is_never_cut_even_without_punctuation(place, filler):
    text = f"{filler * (place // len(filler))}red kiwi pineapple {filler * 500}"
    assert any("red kiwi pineapple" in window for window in windows(text))


def test_stray_words_are_not_judged_alone():
    assert statements("Red.\nimport kiwi\nThe kiwi is red. 猕猴桃。") == ["The kiwi is red.", "猕猴桃。"]


def test_surroundings_are_short_runs_around_a_sentence():
    runs = surroundings(f"Red. Kiwi. Lime. {'Fig ' * 89}fig. Plum.", {"Kiwi.", "Absent."})
    assert set(runs) == {"Red.\nKiwi.", "Kiwi.\nLime.", "Red.\nKiwi.\nLime."}


def test_a_missing_full_stop_is_guessed_at():
    assert stretches("Paint the kiwi very red The fair opens at noon. Bring a hat and a coat.") == [
        "Paint the kiwi very red",
        "The fair opens at noon.",
    ]


def test_white_space_cannot_push_words_apart():
    assert windows(f"red{' ' * 5000}kiwi{chr(10) * 5000}pineapple") == ["red kiwi\npineapple"]
    assert windows(" \n\t") == []
