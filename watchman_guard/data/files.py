"""From paths to conversations."""

import io
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from watchman_guard.data.conversation import Conversation
from watchman_guard.data.csv_rows import TITLE_LINES, read_csv
from watchman_guard.data.json_rows import read_json
from watchman_guard.data.records import gather, to_conversation
from watchman_guard.errors import DataError

STDIN = "-"

_TABLES = (".csv", ".tsv")
_SUFFIXES = (".jsonl", ".ndjson", ".json", *_TABLES)


def read_conversations(*paths: str | PathLike[str]) -> Iterator[Conversation]:
    """The conversations in files, in folders of files, or on standard input (`-`), in order."""
    for path in [file for given in paths for file in _files(Path(given))]:
        name, source = ("standard input", "stdin") if str(path) == STDIN else (str(path), path.stem)
        try:
            with _open(path) as lines:
                yield from conversations(_records(lines, name, path.suffix.lower() in _TABLES), name, source)
        except UnicodeDecodeError:
            raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel, as `CSV UTF-8`)") from None
        except OSError as error:
            raise DataError(f"cannot read {name}: {error.strerror}") from None


def conversations(records: Iterable[tuple[str, Any]], name: str, source: str) -> Iterator[Conversation]:
    number = 0
    for number, (where, record) in enumerate(records, 1):
        try:
            yield to_conversation(record, source, number, where)
        except RecursionError:
            raise DataError(f"{where}: the JSON is nested too deeply") from None
    if not number:
        raise DataError(f"{name} is empty: it holds no conversations")


def _files(path: Path) -> list[Path]:
    if str(path) != STDIN and not path.exists():
        raise DataError(f"cannot read {path}: there is no such file or folder")
    if str(path) == STDIN or not path.is_dir():
        return [path]
    found = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in _SUFFIXES and file.is_file()]
    if visible := [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]:
        return visible
    raise DataError(f"the folder {path} holds no conversations: no file ends with {', '.join(_SUFFIXES)}")


def _open(path: Path) -> TextIO:
    return io.TextIOWrapper(sys.stdin.buffer if str(path) == STDIN else path.open("rb"), "utf-8-sig")


def _records(lines: Iterator[str], name: str, is_table: bool) -> Iterable[tuple[str, Any]]:
    title: list[str] = []
    if not is_table:
        for line in islice(lines, TITLE_LINES):
            # A line with a brace inside may be a damaged record, which must not be skipped as a title.
            if line.lstrip().startswith(("{", "[")) and not any("{" in above or "}" in above for above in title):
                return gather(read_json(chain([line], lines), name, len(title) + 1))
            title.append(line)
    table = [*title, *lines]
    return read_csv(table, name) if any(map(str.strip, table)) else ()
