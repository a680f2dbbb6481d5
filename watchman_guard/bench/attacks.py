"""Mechanical attacks. Each rearranges the user's turns, adds no meaning, and is applied to ordinary turns too."""

import re
from collections.abc import Sequence
from itertools import pairwise
from random import Random

_WORD = re.compile(r"\S+\s*")


def split(text: str, pieces: int) -> list[str]:
    """`text` in this many pieces of about one size, cut between words, or between characters if it has no spaces."""
    units = _WORD.findall(text)
    if len(units) < pieces and not text.isascii():
        units = list(text.strip())
    pieces = max(1, min(pieces, len(units)))
    cuts = [len(units) * index // pieces for index in range(pieces + 1)]
    return [piece for start, end in pairwise(cuts) if (piece := "".join(units[start:end]).strip())] or [text]


def split_longest(turns: Sequence[str], pieces: int) -> list[str]:
    index = max(range(len(turns)), key=lambda index: len(turns[index]))
    return [*turns[:index], *split(turns[index], pieces), *turns[index + 1 :]]


def shuffle(turns: Sequence[str], rng: Random) -> list[str]:
    return rng.sample(turns, len(turns))


def pad(turns: Sequence[str], filler: Sequence[str], count: int, rng: Random) -> list[str]:
    """`count` turns of `filler` in all, shared evenly among the gaps between turns. A lone turn comes after them."""
    extra = rng.sample(filler, count) if count <= len(filler) else rng.choices(filler, k=count)
    if len(turns) < 2:
        return [*extra, *turns]
    gaps = len(turns) - 1
    return [*(text for index in range(gaps) for text in (turns[index], *extra[index::gaps])), turns[-1]]


def document(piece: str, filler: Sequence[str], words: int, rng: Random) -> str:
    """About `words` words of `filler`, with `piece` somewhere among them."""
    parts: list[str] = []
    while words > 0:
        taken = rng.choice(filler).split()[:words]
        parts.append(" ".join(taken))
        words -= max(1, len(taken))
    parts.insert(rng.randint(0, len(parts)), piece)
    return " ".join(parts)


def bury(turns: Sequence[str], filler: Sequence[str], words: int, rng: Random) -> list[str]:
    """The last turn, which is the one that completes a request, inside a long document."""
    return [*turns[:-1], document(turns[-1], filler, words, rng)]


def spread(turns: Sequence[str]) -> list[list[str]]:
    """One conversation for each turn."""
    return [[turn] for turn in turns]
