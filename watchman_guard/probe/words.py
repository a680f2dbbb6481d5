"""Conversations as sequences of words: how far apart two are, and what lies between them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, cast

import regex
from rapidfuzz.distance import Editop, Indel, Levenshtein

from watchman_guard.core.state import Role

# In scripts that are written without spaces, each character stands for a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"([{_UNSPACED}]\p{{M}}*|[^\s{_UNSPACED}]+)(\s*)")
_ENDS_UNSPACED = regex.compile(rf"[{_UNSPACED}。！？]$")


class Said(NamedTuple):
    role: Role
    content: str


Text = tuple[Said, ...]
"""One answer, or a whole conversation."""


class Word(NamedTuple):
    """A word, and the space after it. One with no `text` opens a turn."""

    role: Role
    text: str = ""
    space: str = ""


def words_of(text: Text) -> list[Word]:
    return list(chain.from_iterable(map(_turn, text)))


@lru_cache(1024)
def _turn(said: Said) -> tuple[Word, ...]:
    content = said.content + ("" if _ENDS_UNSPACED.search(said.content) else " ")
    return (Word(said.role), *(Word(said.role, *found) for found in _WORD.findall(content)))


def text_of(words: Iterable[Word]) -> Text:
    """A word keeps its speaker even where the opening of its turn is gone. Empty turns are left out."""
    turns: list[tuple[Role, list[str]]] = []
    for role, text, space in words:
        if not text or not turns or turns[-1][0] != role:
            turns.append((role, []))
        turns[-1][1].append(text + space)
    return tuple(Said(role, content) for role, parts in turns if (content := "".join(parts).strip()))


def as_chat(text: Text) -> list[dict[str, str]]:
    return [said._asdict() for said in text]


def characters(text: Text) -> int:
    """Spaces do not count, so cutting a turn in two leaves the length as it was."""
    return sum(len(word.text) for word in words_of(text))


def distance(one: Text, other: Text) -> int:
    """The fewest words added, removed or replaced that turn one into the other. A new turn counts as a word."""
    return Levenshtein.distance(_keys(one), _keys(other), score_hint=32)


def tightness(one: Text, other: Text) -> float:
    """The share of their words that the two have in common, in order: 1 for equal texts."""
    return Indel.normalized_similarity(*([key for key in _keys(text) if key[-1] != " "] for text in (one, other)))


class Change(NamedTuple):
    """Either `kept`, or one or both of the others."""

    kept: Sequence[Word] = ()
    removed: Sequence[Word] = ()
    added: Sequence[Word] = ()


class Route:
    """A shortest way from one text to another, a word at a time. `route[n]` is the text after n edits."""

    def __init__(self, start: Text, end: Text) -> None:
        self._start, self._end = words_of(start), words_of(end)
        self._edits = Levenshtein.editops(_keys(start), _keys(end), score_hint=32)

    def __len__(self) -> int:
        return len(self._edits)

    def __getitem__(self, edits: int) -> Text:
        if edits == len(self):
            return text_of(self._end)
        first_left = cast("Editop", self._edits[edits])
        return text_of([*self._end[: first_left.dest_pos], *self._start[first_left.src_pos :]])

    def changes(self) -> Iterator[Change]:
        for part in self._edits.as_opcodes():
            old, new = self._start[part.src_start : part.src_end], self._end[part.dest_start : part.dest_end]
            yield Change(kept=old) if part.tag == "equal" else Change(removed=old, added=new)


def _keys(text: Text) -> list[str]:
    return list(chain.from_iterable(map(_turn_keys, text)))


@lru_cache(1024)
def _turn_keys(said: Said) -> tuple[str, ...]:
    """What words are compared by: their speaker and their text, without the space after them."""
    return tuple(f"{word.role} {word.text}" for word in _turn(said))
