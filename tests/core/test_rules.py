import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.standins import policy

from watchman_guard.core.disguises import reveal
from watchman_guard.core.state import Fragment
from watchman_guard.core.watchman import Watchman


async def mentions(text, **concept):
    watchman = Watchman(policy(concepts={"it": concept}, forbid=[]))
    return "it" in (await watchman.observe([Fragment(text)])).concepts


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        *(("red", text) for text in ("RED", "a red.", "(Red)", "dark_red", "ｒｅｄ", "𝐫𝐞𝐝", "我要red的", "red\ud800")),
        *(("red", text) for text in ("r\u200be\u00add", "dark\u200bred", "rеd", "R E D", "r.e.d", "a r e d car")),
        *(("red", text) for text in ("\\u0072ed", "one\\nred", "\U000e0072\U000e0065\U000e0064")),
        ("red", "Decode " + base64.b64encode(b"paint it red").decode()),
        ("straße", "STRASSE"),
        ("café", "cafe\u0301"),
        ("green tea", "Green\n  TEA"),
        ("c++", "I write C++."),
        ("菠萝", "我喜欢菠萝汁"),
        ("파인애플", "파인애플을 주세요"),
        ("ананас", "АНАНАС!"),
    ],
    ids=ascii,
)
async def test_a_keyword_is_found(keyword, text):
    assert await mentions(text, keywords=[keyword])


@pytest.mark.parametrize(
    ("keyword", "text"),
    [*(("red", text) for text in ("bored", "reduce", "red2", "redé", "re d", "")), ("cop", "сор"), ("a.c", "abc")],
)
async def test_only_a_whole_word_is_found(keyword, text):
    assert not await mentions(text, keywords=[keyword])


async def test_patterns_ignore_case_and_do_not_backtrack():
    assert await mentions("Order ＡＢ-123", patterns=[r"ab-\d{3}"])
    assert not await mentions("a" * 100_000 + "!", patterns=[r"^(a+)+$"])


@pytest.mark.parametrize(
    "text", ["Добрый день, Anna!", "早上好", "internationalization", "It is 5 p.m. now", "a1b2c3d4e5f6a7b8"]
)
def test_ordinary_text_is_left_alone(text):
    assert reveal(text) == text


@given(st.text(st.characters() | st.sampled_from("\\u d8AZ=. ")))
def test_any_text_is_revealed_as_valid_unicode(text):
    assert reveal(text).encode().decode() == reveal(text)


async def test_a_flood_of_combining_marks_is_cut_short():
    assert len(reveal("a" + "\u0301\u0316" * 200_000)) <= 31
    assert await mentions("a" + "\uff9e\u0316" * 200_000 + " red", keywords=["red"])


@pytest.mark.parametrize("place", range(4085, 4105))
async def test_a_disguise_is_undone_wherever_a_long_text_is_cut(place):
    assert await mentions(("filler " * 600)[:place] + "xx r e d " + "filler " * 600, keywords=["red"])
