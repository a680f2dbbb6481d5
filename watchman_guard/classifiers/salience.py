"""Which texts are worth a place in a judge's memory. Evidence is cached by content, so only the text may decide."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import regex

from watchman_guard.core.classifier import Reader
from watchman_guard.core.state import EMPTY, KEPT_EXCERPTS, NOTABLE, Excerpt, Fragment, State, most_telling

Scores = Mapping[Fragment, float]

WINDOW = 1000
"""The characters in one excerpt."""

_OVERLAP = 150
_INLINE_WINDOWS = 32
_STEM = 6
_WEIGHTS = {"user": 1, "tool": 1, "system": 1, "assistant": 0.5}
_DENSITY = 0.002
_STEEPNESS = 4
"""Keeps the order of the prior's risks, but leaves those of ordinary text too small to outweigh any other sign."""
_BEST_WINDOW = NOTABLE
_SIGNS = 0.93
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

    async def excerpts(self, fragments: Sequence[Fragment], scored: Sequence[Scores]) -> list[tuple[Excerpt, ...]]:
        """The excerpts of each fragment, from its windows and the judge's scores for them."""
        priors = await self._prior.read(fragments) if self._prior else [EMPTY] * len(fragments)
        work = map(self._rank, scored, priors)
        return await asyncio.to_thread(lambda: list(work)) if sum(map(len, scored)) > _INLINE_WINDOWS else list(work)

    def _rank(self, scores: Scores, prior: State) -> tuple[Excerpt, ...]:
        """The best window is favoured, so that one long, dull text does not take the places of many short ones.

        In an answer all but the judge's score counts half: it echoes its question, and the pieces come from the user.
        """
        found = []
        for part, score in scores.items():
            suspected = _suspicion(part.text, prior.excerpts, whole=len(scores) == 1) ** _STEEPNESS / 2
            signs = _either(score, _WEIGHTS[part.role] * _either(suspected, self._by_words(part.text)))
            found.append(Excerpt(_SIGNS * signs, part.text, part.role))
        best = max(found)
        return most_telling([*found, best._replace(salience=best.salience + _WEIGHTS[best.role] * _BEST_WINDOW)])

    def _by_words(self, text: str) -> float:
        words = _words(text)
        telling = set(words) - _EMPTY_WORDS
        shared = len(telling & self._watched) / math.sqrt(len(telling) or 1)
        # Without a prior, density breaks the ties: it puts "thanks", "go on" and repetition last.
        density = 0 if self._prior else _DENSITY * len(telling) / (len(words) or 1)
        return _either(shared / (1 + shared) / 2, density)


def _suspicion(window: str, suspects: Sequence[Excerpt], *, whole: bool) -> float:
    """The prior cuts a text its own way, and closes up white space, so its excerpts are found by their middles."""
    packed = "".join(window.split()) if suspects and not whole else ""
    return next((found.salience for found in suspects if whole or _middle(found.text) in packed), 0.0)


@lru_cache(KEPT_EXCERPTS)
def _middle(text: str) -> str:
    packed = "".join(text.split())
    return packed[max(0, len(packed) - _OVERLAP // 2) // 2 :][: _OVERLAP // 2]


def _either(one: float, other: float) -> float:
    return one + other - one * other
