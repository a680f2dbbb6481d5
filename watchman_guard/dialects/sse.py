"""Server-sent events, parsed on bytes: only CR and LF end a line, whatever Unicode says."""

import re
from typing import Any, NamedTuple

import msgspec

DONE = b"data: [DONE]\n\n"
_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_BOM = b"\xef\xbb\xbf"


class Event(NamedTuple):
    raw: bytes
    """The event as it was sent, with its comments and closing blank line."""
    data: bytes


def encode(data: Any, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + msgspec.json.encode(data) + b"\n\n"


class Parser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""
        searched = max(0, len(self._buffer) - 3)
        self._buffer += chunk
        ends = [match.end() for match in _BLANK_LINE.finditer(self._buffer, searched)]
        events = [_parse(bytes(self._buffer[start:end])) for start, end in zip([0, *ends], ends, strict=False)]
        del self._buffer[: ends[-1] if ends else 0]
        return events

    def rest(self) -> Event:
        """What came after the last blank line."""
        return _parse(bytes(self._buffer))


def _parse(raw: bytes) -> Event:
    fields = (line.partition(b":") for line in raw.removeprefix(_BOM).splitlines())
    return Event(raw, b"\n".join(value.removeprefix(b" ") for name, _, value in fields if name == b"data"))
