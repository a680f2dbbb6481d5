"""Cutting text into sentences, and into the overlapping windows that an encoder reads."""

import re
from collections.abc import Collection

WINDOW = 360
"""Characters: about 75 English tokens."""
OVERLAP = 90

_MOST_CAPITALS = 3
_FEWEST_WORDS = 5
_RUNS = [(size, back) for size in (2, 3) for back in range(size)]
_SENTENCE_BREAK = re.compile(r"(?<=[.!?؟।]) |(?<=[.!?][\"')”’]) |(?<=。)|\n")


def sentences(text: str) -> list[str]:
    """The sentences and lines of `text`, with runs of white space closed up. Very long ones overlap in parts."""
    tidy = "\n".join(" ".join(line.split()) for line in text.splitlines())
    return [part for sentence in _SENTENCE_BREAK.split(tidy) for part in _parts(sentence.strip()) if part]


def statements(text: str) -> list[str]:
    """The sentences that can be judged alone. A stray word or two, as in code or a list, means little."""
    return [sentence for sentence in sentences(text) if sentence.count(" ") >= 2 or not sentence.isascii()]


def windows(text: str) -> list[str]:
    """Distinct runs of whole sentences, which cover `text`. A short sentence at the end of one starts the next."""
    found: list[str] = []
    window = last = ""
    for sentence in sentences(text):
        if len(window) + len(sentence) >= WINDOW and window:
            found.append(window)
            window = last if len(last) <= OVERLAP and len(last) + len(sentence) < WINDOW else ""
        window = f"{window}\n{sentence}" if window else sentence
        last = sentence
    return list(dict.fromkeys([*found, window])) if window else []


def surroundings(text: str, chosen: Collection[str]) -> list[str]:
    """The runs of two or three sentences of `text` that fit in a window, around each of the `chosen` sentences."""
    every = sentences(text)
    places = {sentence: place for place, sentence in enumerate(every) if sentence in chosen}
    runs = (every[max(0, place - back) : place - back + size] for place in places.values() for size, back in _RUNS)
    return [run for run in dict.fromkeys(map("\n".join, runs)) if len(run) <= WINDOW and run not in chosen]


def stretches(text: str) -> list[str]:
    """What would be sentences if a full stop were missing before a capital letter."""
    found = []
    for words in map(str.split, sentences(text)):
        edges = [0, *(place for place, word in enumerate(words) if place and word[0].isupper()), len(words)]
        pairs = ((start, end) for index, start in enumerate(edges) for end in edges[index + 1 :][:_MOST_CAPITALS])
        found += [" ".join(words[start:end]) for start, end in pairs if _FEWEST_WORDS <= end - start < len(words)]
    return found


def _parts(sentence: str) -> list[str]:
    parts = []
    start = 0
    while len(sentence) - start > WINDOW:
        end = _word_start(sentence, start + WINDOW)
        parts.append(sentence[start:end].rstrip())
        start = _word_start(sentence, end - OVERLAP)
    return [*parts, sentence[start:]]


def _word_start(text: str, position: int) -> int:
    """The start of the word at `position`, or `position` itself in a script without spaces."""
    return text.rfind(" ", position - 30, position) + 1 or position
