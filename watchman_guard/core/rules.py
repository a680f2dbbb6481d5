"""Concept rules: the exact m-bit watchman of Theorem D.1."""

from collections.abc import Iterator, Mapping

import regex
from ahocorasick_rs import AhoCorasick

from watchman_guard.core.disguises import normalise
from watchman_guard.core.patterns import compile_pattern
from watchman_guard.core.policy import Concept
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State, most_telling

# Scripts written without spaces, or with particles attached, have no word edges to look for.
_WORD_CHARACTER = regex.compile(
    r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]", regex.V1
)
_CONTEXT = 100


def fold(text: str) -> str:
    """The form in which keywords are compared: normalised, case-folded, with single spaces."""
    return " ".join(normalise(text).casefold().split())


class Rules:
    """Finds the concepts that a text mentions, by keyword and by pattern, in time linear in the text."""

    def __init__(self, concepts: Mapping[str, Concept]) -> None:
        owners: dict[str, set[str]] = {}
        for name, concept in concepts.items():
            for keyword in concept.keywords:
                owners.setdefault(fold(keyword), set()).add(name)
        self._keywords = AhoCorasick(list(owners))
        self._owners = list(owners.values())
        self._patterns = [
            (name, compile_pattern(pattern)) for name, concept in concepts.items() for pattern in concept.patterns
        ]

    def evidence(self, *readings: Fragment) -> State:
        """The concepts in any reading of one fragment, with the text around the first mention of each."""
        found: dict[str, Excerpt] = {}
        for text, role in dict.fromkeys(readings):
            for name, source, start, end in self._matches(text):
                if name not in found:
                    around = source[max(0, start - _CONTEXT) : min(end, start + 8 * _CONTEXT) + _CONTEXT]
                    found[name] = Excerpt(1.0, around, role)
        return State(frozenset(found), None, most_telling(found.values())) if found else EMPTY

    def _matches(self, text: str) -> Iterator[tuple[str, str, int, int]]:
        text = text.encode(errors="replace").decode()  # Both matchers reject a lone surrogate.
        folded = fold(text)
        for index, start, end in self._keywords.find_matches_as_indexes(folded, overlapping=True):
            if _is_edge(folded, start) and _is_edge(folded, end):
                for name in self._owners[index]:
                    yield name, folded, start, end
        for name, pattern in self._patterns:
            if match := pattern.search(normal := normalise(text)):
                yield name, normal, match.start(), match.end()


def _is_edge(text: str, position: int) -> bool:
    return position == 0 or not (_WORD_CHARACTER.match(text, position - 1) and _WORD_CHARACTER.match(text, position))
