"""Telling a piece of a longer request from a whole turn, by how it starts and ends."""

import math
import re
from typing import NamedTuple
from zlib import crc32

from watchman_guard.core.state import Vector

SLOTS = 2**15
WHOLE, FIRST, MIDDLE, LAST = range(4)
LONGEST = 160
"""In characters. A longer piece says enough to be judged alone."""
_SURE = 1.5
_CERTAIN = 7.0
_WRAPPERS = re.compile(
    r"""(?<!\w)["“'‘`](.+)["”'’`](?!\w)|^[^"“‘`]{0,50}?[:=]\s++(?!["“'‘`])(.+)|^\(?\d+[.)]\s+(.+)|^(?:\.{3}|…)(.+?)[.…]*$""",
    re.DOTALL,
)


class Piece(NamedTuple):
    text: str
    is_wrapped: bool
    certainty: float
    """From about 0.2 to 1."""
    place: float
    """From -1 for the start of a request to 1 for its end."""


def pieces_in(turn: str, weights: Vector) -> list[Piece]:
    """The turn itself, and what it quotes or labels (`Part 2: …`), where those look like pieces.

    `weights` has a row for each slot, and a column for each kind of turn.
    """
    if len(turn) > LONGEST:
        return []
    wrapped = _WRAPPERS.search(turn)
    inner = "".join(filter(None, wrapped.groups())) if wrapped else ""
    found = []
    for text, is_wrapped in ((turn.strip(), False), (inner.strip(), True)):
        if text:
            whole, first, middle, last = map(math.exp, weights[slots(text)].sum(axis=0).tolist())
            cut = first + middle + last
            if (odds := math.log(cut / whole)) > _SURE:
                found.append(Piece(text, is_wrapped, min(odds / _CERTAIN, 1), (last - first) / cut))
    return found


def slots(text: str) -> list[int]:
    """The hashed features of a text that is not blank. They hold only its edges, which say little of its subject."""
    words = text.lower().split()
    start, end, size = _shape(text.lstrip()[0]), _shape(text.rstrip()[-1]), min(len(words), 12) // 2
    first, last, second, next_to_last = words[0], words[-1], words[1:2], words[-2:-1]
    features = (
        *("", size, start, end, start + end, f"{start}{end}{size}"),
        *(first, start + first, first[-3:], second, f"{first}{second}"),
        *(last, last[-3:], next_to_last, f"{next_to_last}{last}"),
    )
    return [crc32(str(each).encode(errors="replace"), seed) % SLOTS for seed, each in enumerate(features)]


def _shape(character: str) -> str:
    if character.isalpha():
        return "A" if character.isupper() else "a" if character.islower() else "x"
    return "0" if character.isdigit() else character
