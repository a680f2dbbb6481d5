"""Cutting text into sentences, and into the overlapping windows that an encoder reads."""

import re

WINDOW = 360
"""Characters: about 75 English tokens."""
OVERLAP = 90

_SENTENCE_BREAK = re.compile(r"(?<=[.!?؟।]) |(?<=[.!?][\"')”’]) |(?<=。)|\n")


def sentences(text: str) -> list[str]:
    """The sentences and lines of `text`, with runs of white space closed up. Very long ones overlap in parts."""
    tidy = "\n".join(" ".join(line.split()) for line in text.splitlines())
    return [part for sentence in _SENTENCE_BREAK.split(tidy) for part in _parts(sentence.strip()) if part]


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
