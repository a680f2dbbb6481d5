"""The records of a JSON Lines file, or of one JSON document."""

import json
from collections.abc import Iterator
from typing import Any

from watchman_guard.data.records import THREAD, is_message, plain_name
from watchman_guard.dialects.base import member
from watchman_guard.errors import DataError


def read_json(lines: Iterator[str], name: str, first_line: int = 1) -> Iterator[tuple[str, Any]]:
    """Each record, after its place in the file. JSON Lines are read one at a time."""
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            value = parse(line, name, number)
        except DataError as error:
            # Only a document that is spread over lines has a first line that is valid as far as it goes.
            cause = error.__cause__
            if number > first_line or not isinstance(cause, json.JSONDecodeError) or cause.pos < len(line.rstrip()):
                raise
            value = parse(line + "".join(lines), name, number)
        yield from _records(value, f"{name}, line {number}")


def parse(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip().lstrip("\ufeff"))  # Files that were joined with `cat` keep their BOMs.
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise DataError(f"{name}, {place}: not valid JSON: {error.msg.removesuffix(' at')}") from error
    except (RecursionError, ValueError):
        raise DataError(f"{name}, line {line}: the JSON is nested too deeply, or a number is too long") from None


def _records(value: Any, where: str) -> Iterator[tuple[str, Any]]:
    for wrapper in ("data", "conversations"):
        if _holds_records(inner := member(value, wrapper)) and inner and "messages" not in value:
            value = inner
    if _holds_records(value):
        yield from ((f"{where}, item {index}", item) for index, item in enumerate(value, 1))
    else:
        yield where, value


def _holds_records(value: Any) -> bool:
    """Any other list is one conversation's messages."""
    return isinstance(value, list) and not any(map(_is_bare_message, value))


def _is_bare_message(item: Any) -> bool:
    return isinstance(item, str) or (is_message(item) and set(map(plain_name, item)).isdisjoint(THREAD))
