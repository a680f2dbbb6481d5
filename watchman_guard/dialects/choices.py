"""What chat and legacy completions share: an answer is a list of choices, and so is each chunk of a stream."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from watchman_guard.dialects import sse
from watchman_guard.dialects.base import Json, is_json_format, member, model_of, objects, openai_error
from watchman_guard.errors import WatchmanError

FINISHED = re.compile(rb'"finish_reason":\s*"[^"]|"error":\s*[{"]|[\r\n]data: ?\[DONE]')
NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_MOST_CHOICES = 128
_NOT_TEXT = {"role", "type", "id", "finish_reason", "logprobs", "audio"}


def envelope(body: Json, kind: str, identifier: str) -> Json:
    return {"id": identifier, "object": kind, "created": int(time.time()), "model": model_of(body)}


def indexes(body: Json) -> range:
    """One choice for each that was asked for."""
    wanted = body.get("n")
    return range(wanted if isinstance(wanted, int) and 1 <= wanted <= _MOST_CHOICES else 1)


def stream_error(error: WatchmanError) -> bytes:
    return sse.encode(openai_error(error))


class ChoiceStream:
    """`ending` gives, for each chunk that it takes to say a text and stop, what goes in the choice."""

    def __init__(self, body: Json, head: Json, ending: Callable[[str], list[Json]]) -> None:
        self._body, self._head, self._ending = body, head, ending
        self._has_role: set[str] = set()
        self._started: set[str] = set()
        self._finished: set[str] = set()
        self.indivisible = is_json_format(body.get("response_format"))

    def text(self, event: Json) -> Iterator[tuple[str, str]]:
        for choice in objects(event.get("choices")):
            self.indivisible |= any(member(choice.get("delta"), key) for key in ("tool_calls", "function_call"))
        return _strings(event.get("choices"), "")

    def delivered(self, event: Json) -> None:
        self._head |= {key: event[key] for key in self._head if event.get(key)}
        for choice in objects(event.get("choices")):
            index = str(choice.get("index", 0))
            if member(choice.get("delta"), "role"):
                self._has_role.add(index)
            if any(_strings(choice, "")):
                self._started.add(index)
            if choice.get("finish_reason"):
                self._finished.add(index)

    def refuse(self, text: str) -> bytes:
        chunks: list[Json] = []
        for index in indexes(self._body):
            if str(index) not in self._finished:
                added = "\n\n" * (str(index) in self._started) + text
                for part in self._ending(added):
                    if str(index) in self._has_role:  # The SDK joins deltas, and would get `assistantassistant`.
                        part.get("delta", {}).pop("role", None)
                    chunks.append({"choices": [{"index": index, "logprobs": None, **part}]})
        if member(self._body.get("stream_options"), "include_usage"):
            chunks.append({"choices": [], "usage": NO_USAGE})
        return b"".join(sse.encode(self._head | chunk) for chunk in chunks) + sse.DONE


def _strings(value: Any, channel: str) -> Iterator[tuple[str, str]]:
    """Every string under `value`, named by its path, in which a list item is known by its `index`."""
    if isinstance(value, str) and value:
        yield channel, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, f"{channel}/{member(item, 'index') or 0}")
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _NOT_TEXT:
                yield from _strings(item, f"{channel}/{key}")
