"""Keeping length from giving the label away: first by padding a pair's shorter side, then by sampling."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from random import Random

from watchman_guard.probe.bisection import Judging
from watchman_guard.probe.calls import OutOfCalls
from watchman_guard.probe.pairs import Pair, Side
from watchman_guard.probe.words import Route, Text, Word, characters, text_of, words_of

_TRIES = 2


class Padding:
    """Where one side lacks words that the other has, gives it as many from `texts`, of the same lengths."""

    def __init__(self, texts: Iterable[Text]) -> None:
        self._by_length: dict[int, list[str]] = {}
        for word in dict.fromkeys(word.text for text in texts for word in words_of(text) if word.text.isalpha()):
            self._by_length.setdefault(len(word), []).append(word)

    async def level(self, one: Side, other: Side, judge: Judging, random: Random) -> tuple[Side, Side]:
        """The two sides, in either order. Padding that changes the verdict is thrown away."""
        short, long = sorted((one, other), key=lambda side: characters(side.text))
        with suppress(OutOfCalls):
            for _ in range(_TRIES if self._by_length else 0):
                padded = self._pad(short.text, long.text, random)
                if padded not in (short.text, long.text) and (found := await judge(padded)).band == short.band:
                    return found, long
        return short, long

    def _pad(self, short: Text, long: Text, random: Random) -> Text:
        padded: list[Word] = []
        for kept, removed, added in Route(short, long).changes():
            padded += kept or removed or [self._like(word, random) for word in added if word.text]
        return text_of(padded)

    def _like(self, word: Word, random: Random) -> Word:
        """Closing punctuation stays, or its loss would be the next thing to give the label away."""
        stem = word.text.rstrip(".,;:!?") or word.text
        length = min(self._by_length, key=lambda length: abs(length - len(stem)))
        return word._replace(text=random.choice(self._by_length[length]) + word.text[len(stem) :])


def balanced(pairs: Sequence[Pair]) -> list[Pair]:
    """The most pairs among which the worse side is the longer exactly as often as it is the shorter.

    Of those that outnumber the others, the pairs whose sides are closest in length are kept.
    """
    by_gap = sorted(pairs, key=lambda pair: abs(pair.excess))
    longer, shorter = [pair for pair in by_gap if pair.excess > 0], [pair for pair in by_gap if pair.excess < 0]
    surplus = {*longer[len(shorter) :], *shorter[len(longer) :]}
    return [pair for pair in pairs if pair not in surplus]
