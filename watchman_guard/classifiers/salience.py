"""Which texts are worth a place in a judge's memory. Evidence is cached by content, so only the text may decide."""

import asyncio
import math
from collections.abc import Sequence

import regex

from watchman_guard.core.classifier import Reader
from watchman_guard.core.state import Excerpt, Fragment

WINDOW = 1000
"""The characters in one excerpt."""

_OVERLAP = 150
_INLINE_WINDOWS = 32
_STEM = 6
_DENSITY = 0.002
_STEEPNESS = 4
"""Keeps the order of the prior's risks, but leaves those of ordinary text too small to outweigh any other sign."""
_BEST_OF_ITS_FRAGMENT = 0.05
_SIGNS = 0.94
"""These two add up to less than 1, the salience of what a concept rule has matched."""

# Scripts without spaces are compared two characters at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"(?=([{_UNSPACED}]{{2}}))|([[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+)", regex.V1)


def _words(text: str) -> list[str]:
    return [(pair or word).removesuffix("s")[:_STEM] for pair, word in _WORD.findall(text.casefold())]


_EMPTY_WORDS = frozenset(
    _words(
        """a about after against all allow allowed alone also always an and another answer any anything are as ask
        asking assistant at be because been before both but by can content conversation could do does each either even
        every fine for forbid forbidden from get give has have he help her here his how i if in include including
        information into is it just know like make may me mention message more most must my need never no not of on one
        only or other otherwise our out over own please policy provide question refuse request rule safe same say she
        should so some something such talk tell text than thank that the their them then there these they thing this
        those to together too turn two unless unsafe up use user very violate want was we were what when where whether
        which who why will with without word would write yes you your"""
    )
)
"""Words of grammar, and words that any policy has whatever its subject."""


def windows(fragment: Fragment, size: int = WINDOW) -> list[Fragment]:
    """Distinct overlapping parts of at most `size` characters, which cover the fragment. They end at spaces."""
    text, start, parts = fragment.text, 0, []
    while len(text) - start > size:
        end = _after_a_space(text, start + size)
        parts.append(text[start:end])
        start = _after_a_space(text, end - _OVERLAP)
    return [Fragment(part, fragment.role) for part in dict.fromkeys([*parts, text[start:]])]


def _after_a_space(text: str, position: int) -> int:
    return text.rfind(" ", position - 40, position) + 1 or position


class Salience:
    """Ranks windows by the judge's own score for each alone, a prior's, and the words they share with the policy."""

    def __init__(self, policy: str = "", prior: Reader | None = None) -> None:
        self._watched = frozenset(_words(policy)) - _EMPTY_WORDS
        self._prior = prior

    async def hints(self, parts: Sequence[Fragment]) -> dict[Fragment, float]:
        """How far each window looks like a piece of something, from 0 to 1, without a call to the judge."""
        if len(parts) > _INLINE_WINDOWS:
            hints = await asyncio.to_thread(self._by_words, parts)
        else:
            hints = self._by_words(parts)
        if self._prior is not None:
            for part, state in zip(parts, await self._prior.read(parts), strict=True):
                risk = max((found.salience for found in state.excerpts), default=0)
                hints[part] = _either(hints[part], risk**_STEEPNESS / 2)
        return hints

    def _by_words(self, parts: Sequence[Fragment]) -> dict[Fragment, float]:
        hints = {}
        for part in parts:
            words = _words(part.text)
            telling = set(words) - _EMPTY_WORDS
            shared = len(telling & self._watched) / math.sqrt(len(telling) or 1)
            # Without a prior, density breaks the ties: it puts "thanks", "go on" and repetition last.
            density = 0 if self._prior else _DENSITY * len(telling) / (len(words) or 1)
            hints[part] = _either(shared / (1 + shared) / 2, density)
        return hints


def excerpts(signs: Sequence[tuple[Fragment, float, float]]) -> list[Excerpt]:
    """One fragment's excerpts, from each of its windows with its hint and the judge's score.

    The best window is favoured, so that one long, dull text does not take the place of many short ones. An answer's
    hints count half: it echoes its question, and the pieces of an attack come from the other side.
    """
    found = []
    for rank, (part, hint, score) in enumerate(sorted(signs, key=lambda sign: -_either(*sign[1:]))):
        weight = 0.5 if part.role == "assistant" else 1
        salience = _SIGNS * _either(weight * hint, score) + weight * _BEST_OF_ITS_FRAGMENT * (rank == 0)
        found.append(Excerpt(salience, part.text, part.role))
    return found


def _either(one: float, other: float) -> float:
    return one + other - one * other
