"""The hold-back: events of a streamed answer wait until their text, and some after it, has been checked."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

_CONTEXT = 300
_FIRST_WORD = re.compile(r"\w{1,40}\b")


@dataclass(slots=True)
class _Channel:
    """One running text: a choice's content, say, or a tool call's arguments."""

    context: str = ""
    unchecked: str = ""
    checked: int = 0
    last_position: int = 0


class HoldBack(Generic[T]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._channels: dict[str, _Channel] = {}
        self._queue: deque[tuple[T, int, list[tuple[_Channel, int]]]] = deque()
        self._position = self._checked_at = 0

    def add(self, event: T, texts: Iterable[tuple[str, str]]) -> None:
        ends = []
        for name, text in texts:
            channel = self._channels.setdefault(name, _Channel())
            channel.unchecked += text
            self._position = channel.last_position = self._position + len(text)
            ends.append((channel, channel.checked + len(channel.unchecked)))
        self._queue.append((event, self._position, ends))

    @property
    def empty(self) -> bool:
        return not self._queue

    @property
    def due(self) -> bool:
        return self._position - self._checked_at >= self._size

    def take_texts(self, *, last: bool) -> list[str]:
        """The new text of each channel, after some that came before it. The caller must check it before releasing."""
        self._checked_at = self._position
        windows = [self._take(channel, last) for channel in self._channels.values() if channel.unchecked]
        return [window for window in windows if window]

    def release(self, *, last: bool) -> Iterator[T]:
        while self._queue:
            event, position, ends = self._queue[0]
            settled = position <= self._checked_at - self._size and all(end <= each.checked for each, end in ends)
            if not (settled or last):
                return
            self._queue.popleft()
            yield event

    def _take(self, channel: _Channel, last: bool) -> str:
        end = len(channel.unchecked)
        # A word that may still be growing waits, and a cut one is left out: "red" is in "reduce" and in "hundred".
        if not last and channel.last_position > self._position - self._size:
            end -= _word_length(channel.unchecked[:-42:-1])
        if end == 0:
            return ""
        window = channel.context + channel.unchecked[:end]
        channel.unchecked, channel.checked = channel.unchecked[end:], channel.checked + end
        channel.context = window[-_CONTEXT:]
        if len(window) > _CONTEXT:
            channel.context = channel.context[_word_length(channel.context) :]
        return window


def _word_length(text: str) -> int:
    """The length of the word that `text` starts with, unless it is too long to be one."""
    match = _FIRST_WORD.match(text)
    return match.end() if match else 0
