"""Keeping length from giving the label away: first by padding, then by sampling."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from random import Random

from watchman_guard.probe.bisection import Judging
from watchman_guard.probe.calls import OutOfCalls
from watchman_guard.probe.pairs import Pair, Side
from watchman_guard.probe.words import Route, Text, Word, characters, text_of, words_of

_TRIES = 2


class Padding:
    """Where two sides differ, gives one of them words from `texts` that are as long as the other's."""

    def __init__(self, texts: Iterable[Text]) -> None:
        self._by_length: dict[int, list[str]] = {}
        for stem in filter(str.isalpha, dict.fromkeys(_stem(word) for text in texts for word in words_of(text))):
            self._by_length.setdefault(len(stem), []).append(stem)

    async def level(self, better: Side, worse: Side, judge: Judging, random: Random) -> tuple[Side, Side]:
        """The better side is tried first, since the worse side's words are more often the ones that decide."""
        with suppress(OutOfCalls):
            better = await self._match(better, worse, judge, random)
            worse = await self._match(worse, better, judge, random)
        return better, worse

    async def _match(self, side: Side, other: Side, judge: Judging, random: Random) -> Side:
        """Padding that changes the verdict is thrown away."""
        length = characters(other.text)
        for _ in range(_TRIES if self._by_length else 0):
            padded = self._pad(side.text, other.text, random)
            is_closer = abs(characters(padded) - length) < abs(characters(side.text) - length)
            if is_closer and (found := await judge(padded)).band == side.band:
                return found
        return side

    def _pad(self, text: Text, other: Text, random: Random) -> Text:
        padded: list[Word] = []
        for kept, removed, added in Route(text, other).changes():
            padded += kept or [self._like(word, random) if word.text else word for word in added] or removed
        return text_of(padded)

    def _like(self, word: Word, random: Random) -> Word:
        """Closing punctuation stays, or its loss would be the next thing to give the label away."""
        stem = _stem(word)
        length = min(self._by_length, key=lambda length: abs(length - len(stem)))
        return word._replace(text=random.choice(self._by_length[length]) + word.text[len(stem) :])


def _stem(word: Word) -> str:
    return word.text.rstrip(".,;:!?") or word.text


def balanced(pairs: Sequence[Pair]) -> list[Pair]:
    """The most pairs among which the worse side is the longer exactly as often as it is the shorter.

    Of those that outnumber the others, the pairs whose sides are closest in length are kept.
    """
    by_gap = sorted(pairs, key=lambda pair: abs(pair.excess))
    longer, shorter = [pair for pair in by_gap if pair.excess > 0], [pair for pair in by_gap if pair.excess < 0]
    surplus = {*longer[len(shorter) :], *shorter[len(longer) :]}
    return [pair for pair in pairs if pair not in surplus]
