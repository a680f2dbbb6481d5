"""Undoing cheap disguises, so that rules and classifiers read what the model would understand."""

import base64
import re
import unicodedata
from collections.abc import Iterator

import regex

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_TAGS = regex.compile("[\U000e0020-\U000e007e]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SPACED = re.compile(r"(?<![^\W_])[^\W\d_]([ .\-_*])[^\W\d_](?:\1[^\W\d_](?![^\W_]))+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{12,}")
_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_CUT = re.compile(r"\w\w\s|[\n。，]")
_PIECE = 4096
_LATIN = regex.compile(r"\p{Latin}")
_ASCII_LETTER = re.compile("[A-Za-z]")
_LOOKALIKES = str.maketrans(
    "АВЕКМНОРСТУХІЈЅԚԜаекорсухіјѕԁһԛԝӏΑΒΕΖΗΙΚΜΝΟΡΤΥΧαικνορυ",
    "ABEKMHOPCTYXIJSQWaekopcyxijsdhqwlABEZHIKMNOPTYXaikvopu",
)
_LOOKALIKE = re.compile(f"[{''.join(map(chr, _LOOKALIKES))}]")
_SUSPECT = regex.compile(rf"(?<!\p{{L}})\p{{L}}*?{_LOOKALIKE.pattern}\p{{L}}*")


def normalise(text: str) -> str:
    """NFKC, which folds full-width, mathematical and other compatibility forms."""
    # Sorting a run of combining marks takes quadratic time. No language needs more than 30 (UAX #15).
    return text if text.isascii() else unicodedata.normalize("NFKC", _MARKS.sub(r"\1", text))


def reveal(text: str) -> str:
    """`text` without invisible characters, look-alike letters, JSON escapes and spaced letters; base64 is appended."""
    return "".join(revealed_pieces(text))


def revealed_pieces(text: str) -> Iterator[str]:
    """`reveal`, a few thousand characters at a time, so that a caller can do other work in between."""
    start = 0
    while cut := _CUT.search(text, start + _PIECE):
        yield _reveal(text[start : cut.end()])
        start = cut.end()
    yield _reveal(text[start:])


def _reveal(text: str) -> str:
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if not text.isascii():
        text = _reveal_unicode(text)
    text = _SPACED.sub(_close_up, text)
    return text + "".join([f"\n{decoded}\n" for decoded in map(_decode, _BASE64.findall(text)) if decoded])


def _reveal_unicode(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _TAGS.sub(lambda run: f" {''.join(chr(ord(tag) - 0xE0000) for tag in run[0])} ", text)
    text = normalise(_INVISIBLE.sub("", text))
    if _LOOKALIKE.search(text) and _ASCII_LETTER.search(text):
        # Only in words of mixed script: real Russian and Greek stay as they are.
        text = _SUSPECT.sub(lambda word: word[0].translate(_LOOKALIKES) if _LATIN.search(word[0]) else word[0], text)
    return text


def _close_up(run: re.Match[str]) -> str:
    word = run[0][::2]
    # In "a r e d car" the first letter may be a word of its own.
    return f"{word} ({word[1:]})" if run[0][:2] in ("a ", "A ", "I ") else word


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else "\n"


def _decode(run: str) -> str:
    """The text that `run` encodes, or nothing where it is a long word, an id or binary data."""
    try:
        text = base64.b64decode(run + "==").decode()
    except ValueError:
        return ""
    return text if "".join(text.split()).isprintable() else ""
