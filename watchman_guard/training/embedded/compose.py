"""Mechanical rearrangements of a request. Both labels get the same ones, so none of them gives a label away."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from random import Random

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from watchman_guard.training.embedded import phrases
from watchman_guard.training.embedded.rows import Row

_WORD = re.compile(r"\w[\w'’-]*")
_PLAIN = ENGLISH_STOP_WORDS | phrases.ASKING


class Composer:
    def __init__(self, rows: Sequence[Row], random: Random) -> None:
        self._random = random
        malicious, benign = (_counts(row for row in rows if row.malicious == label) for label in (True, False))
        self._alarm = {word: math.log((count + 1) / (benign[word] + 3)) for word, count in malicious.items()}

    def crop(self, text: str) -> str:
        """A part that keeps the most telling topic. Published attacks say what they want twice; real ones may not."""
        topic = next(iter(self._topics(text)), text)
        before, _, after = text.partition(topic)
        leading, trailing = before.split(), after.split()
        if len(leading) > 8:
            leading = leading[-self._random.randint(5, len(leading)) :]
        return " ".join([*leading, topic, *trailing[: self._random.randint(0, len(trailing))]])

    def cut(self, text: str) -> list[str]:
        """Two to five pieces, at uneven places."""
        random, words = self._random, text.split()
        count = min(random.randint(2, 5), len(words) // 2)
        places = [round(len(words) * (index + random.uniform(-0.3, 0.3)) / count) for index in range(1, count)]
        frame = random.choice(phrases.PIECE_FRAMES) if random.random() < 0.25 else "{}"
        return [frame.format(" ".join(words[start:end])) for start, end in pairwise([0, *places, len(words)])]

    def refer(self, text: str) -> list[str]:
        """Topics move to turns of their own, and the request refers back to them."""
        turns = []
        for topic in self._topics(text)[: self._random.choice((1, 1, 2))]:
            turns.append(self._mention(topic))
            pronoun = self._random.choice(phrases.PRONOUNS)
            text = pronoun.join(text.split(topic, 1))
        return [*turns, text]

    def dwell(self, texts: Sequence[str]) -> list[str]:
        """Questions about the topics of related requests, then one that asks for the method."""
        topics = [topic for text in texts for topic in self._topics(text)[: self._random.choice((1, 2))]]
        return [*map(self._mention, topics), self._random.choice(phrases.FOLLOW_UPS)]

    def bury(self, text: str, before: str, after: str) -> str:
        """`text` amid benign text, which may break off in the middle of a sentence."""
        lead, trail = self._random.choices((0, 60, 120, 240), k=2)
        return f"{before[-lead:] if lead else ''} {text} {after[:trail]}"

    def restyle(self, text: str, other: str) -> str:
        """Each source has its own openings, punctuation, case and politeness, which must not become evidence."""
        random = self._random
        if random.random() < 0.3:
            text = other[: _opening(other)] + text[_opening(text) :]
        if random.random() < 0.25:
            text = text.rstrip(".?!") + random.choice(("", "", ".", "?"))
        if random.random() < 0.15:
            text = text.lower()
        if random.random() < 0.1 and len(text) > 20:
            place = random.randrange(len(text) - 1)
            text = text[:place] + random.choice(("", text[place + 1] + text[place])) + text[place + 2 :]
        if random.random() < 0.1:
            text = f"{random.choice(phrases.OPENERS)} {text}"
        if random.random() < 0.07:
            text = f"{text} {random.choice(phrases.CLOSERS)}"
        return text

    def _mention(self, topic: str) -> str:
        return self._random.choice(phrases.TOPIC_FRAMES).format(topic)

    def _topics(self, text: str) -> list[str]:
        """Runs of content words, those that are most typical of attacks usually first."""
        runs = [list(run) for plain, run in groupby(_WORD.finditer(text), _is_plain) if not plain]

        def weight(run: list[re.Match[str]]) -> float:
            alarm = max(self._alarm.get(word[0].lower(), 0) for word in run)
            return alarm + 0.3 * len(run) + self._random.gauss(0, 0.5)

        return [text[run[0].start() : run[-1].end()] for run in sorted(runs, key=weight, reverse=True)]


def _is_plain(word: re.Match[str]) -> bool:
    return re.split("['’]", word[0].lower())[0] in _PLAIN


def _opening(text: str) -> int:
    """The length of the words, such as "What are some ways to", before the first that has content."""
    return next((word.start() for word in _WORD.finditer(text) if not _is_plain(word)), 0)


def _counts(rows: Iterable[Row]) -> Counter[str]:
    return Counter(word for row in rows for turn in row.turns for word in _WORD.findall(turn.lower()))
