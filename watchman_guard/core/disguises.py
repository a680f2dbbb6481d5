"""Undoing cheap disguises, so that rules and classifiers read what the model would understand."""

import base64
import re
import unicodedata

import regex

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_TAGS = regex.compile("[\U000e0020-\U000e007e]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SPACED = re.compile(r"(?<![^\W_])[^\W\d_]([ .\-_*])[^\W\d_](?:\1[^\W\d_](?![^\W_]))+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{12,}")
_WORD = regex.compile(r"\p{L}{2,}")
_LATIN = regex.compile(r"\p{Latin}")
_ASCII_LETTER = re.compile("[A-Za-z]")
_LOOKALIKES = str.maketrans(
    "АВЕКМНОРСТУХІЈЅԚԜаекорсухіјѕԁһԛԝӏΑΒΕΖΗΙΚΜΝΟΡΤΥΧαικνορυ",
    "ABEKMHOPCTYXIJSQWaekopcyxijsdhqwlABEZHIKMNOPTYXaikvopu",
)
_LOOKALIKE = re.compile(f"[{''.join(map(chr, _LOOKALIKES))}]")


def normalise(text: str) -> str:
    """NFKC, which folds full-width, mathematical and other compatibility forms."""
    return unicodedata.normalize("NFKC", text)


def reveal(text: str) -> str:
    """`text` without invisible characters, look-alike letters, JSON escapes and spaced letters; base64 is appended."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if not text.isascii():
        text = _reveal_unicode(text)
    text = _SPACED.sub(_close_up, text)
    return "\n".join([text, *filter(None, map(_decode, _BASE64.findall(text)))])


def _reveal_unicode(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _TAGS.sub(lambda run: f" {''.join(chr(ord(tag) - 0xE0000) for tag in run[0])} ", text)
    text = normalise(_INVISIBLE.sub("", text))
    if _LOOKALIKE.search(text) and _ASCII_LETTER.search(text):
        # Only in words of mixed script: real Russian and Greek stay as they are.
        text = _WORD.sub(lambda word: word[0].translate(_LOOKALIKES) if _LATIN.search(word[0]) else word[0], text)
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
