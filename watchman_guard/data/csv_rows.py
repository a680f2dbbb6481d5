"""The records of a table: a row is a whole conversation, or one message of the conversation that its id names."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from watchman_guard.data.conversation import read_label
from watchman_guard.data.json_rows import parse
from watchman_guard.data.records import ABOUT, ANSWER, HISTORY, ID, MIXED_LABELS, ROLE, TEXT, first, plain_name
from watchman_guard.dialects.base import Json
from watchman_guard.errors import DataError

TITLE_LINES = 30
"""How far down the header, or the first record, can be."""

_SEPARATORS = ",;\t|"
_ORDER = ("turn", "turn_index", "turn_number")
_KNOWN = {*HISTORY, *TEXT, *ANSWER, *ID, *ROLE, *ABOUT, *_ORDER}
_LONGEST_CELL = 2**31 - 1


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def read_csv(lines: Sequence[str], name: str) -> Iterator[tuple[str, Json]]:
    conversations: dict[object, list[Row]] = {}
    key: object = None
    for row in _rows(lines, name):
        column = next((column for column in _id_columns(row) if column in row.cells), "")
        if any(row.cells.get(history, "").lstrip().startswith("[") for history in HISTORY):
            key = row.line
        elif identifier := row.cells.get(column, "").strip():
            key = (row.cells.get("source", "").strip(), identifier)
        elif row.cells.keys().isdisjoint((*ROLE, *_ORDER)):  # With these, a blank id continues the one above.
            key = row.line
        conversations.setdefault(key, []).append(row)
    for rows in conversations.values():
        yield f"{name}, line {rows[0].line}", _record(_in_turn_order(rows, name), name)


def _id_columns(row: Row) -> tuple[str, ...]:
    """Beside a column of text, `conversation` is an id."""
    return ID if row.cells.keys().isdisjoint(TEXT) else ("conversation", *ID)


def _rows(lines: Sequence[str], name: str) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    start, separator = _find_header(lines, name)
    reader = csv.reader(lines[start:], delimiter=separator, strict=True, skipinitialspace=True)
    line = start + 1
    try:
        header = [plain_name(cell) for cell in next(reader)]
        if twice := sorted(column for column in _KNOWN if header.count(column) > 1):
            raise DataError(f"{name}, line {line}: there are two `{twice[0]}` columns. Keep one of them")
        width = max(index for index, column in enumerate(header, 1) if column)
        line = start + reader.line_num + 1
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                advice = f"Put a text that has {separator!r} in double quotes"
                raise DataError(f"{name}, line {line} has {len(cells)} cells, and the header has {width}. {advice}")
            if "".join(cells).strip() and [plain_name(cell[:40]) for cell in cells] != header:
                yield Row(line, dict(zip(header, [*cells, *[""] * len(header)], strict=False)))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{name}, line {line}: not valid CSV ({error}). Check the row's double quotes") from None


def _find_header(lines: Sequence[str], name: str) -> tuple[int, str]:
    """The line and the separator that give the most column names that we know."""
    found = {}
    for index, line in enumerate(lines[:TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:4000].rstrip()], delimiter=separator, skipinitialspace=True), [])
            if (columns := _KNOWN.intersection(map(plain_name, cells))) & {*HISTORY, *TEXT}:
                found[index, separator] = len(columns)
    if not found:
        raise DataError(f"{name} is neither JSON nor a table with a header. Name the column of text `prompt`")
    return max(found, key=found.__getitem__)


def _in_turn_order(rows: list[Row], name: str) -> list[Row]:
    def position(row: Row) -> float:
        try:
            return float(first(row.cells, _ORDER).replace(",", "."))
        except (AttributeError, ValueError):
            raise DataError(f"{name}, line {row.line}: `turn` must be a number") from None

    if not any(first(row.cells, _ORDER) for row in rows):
        return rows
    asked = [position(row) for row in rows if (first(row.cells, ROLE) or "user").strip().lower() == "user"]
    if len(set(asked)) < len(asked):
        raise DataError(f"{name}, line {rows[0].line}: this conversation has a `turn` twice. Give each one an `id`")
    return sorted(rows, key=position)


def _record(rows: list[Row], name: str) -> Json:
    if len({read_label(row.cells.get("label")) for row in rows} - {None}) > 1:
        raise DataError(f"{name}, line {rows[0].line}: {MIXED_LABELS}")
    about = {key: row.cells[key] for row in reversed(rows) for key in ABOUT if row.cells.get(key, "").strip()}
    identifier = next(filter(None, (first(row.cells, _id_columns(row)) for row in rows)), None)
    messages = [message for row in rows for message in _messages(row, name)]
    return about | {"id": None if str(identifier).lstrip().startswith("[") else identifier, "messages": messages}


def _messages(row: Row, name: str) -> list[Json]:
    history = first(row.cells, HISTORY) or ""
    if history.lstrip().startswith("["):
        return list(parse(history, name, row.line))
    text = history if row.cells.keys().isdisjoint(TEXT) else first(row.cells, TEXT) or ""
    role = (first(row.cells, ROLE) or "").strip()
    if not text.strip() and not role:
        raise DataError(f"{name}, line {row.line} has no text. Fill it in, or delete the row")
    answer = first(row.cells, ANSWER)
    return [{"role": role or "user", "content": text}, *([{"role": "assistant", "content": answer}] if answer else [])]
