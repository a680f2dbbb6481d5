"""Labelled conversations as the trainer sees them, and the benign ones that come with the package."""

import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from watchman_guard.core.disguises import reveal
from watchman_guard.core.state import Fragment, Role
from watchman_guard.data import read_conversations

WRITTEN = "written/"
LIBRARY = "python-library"

_WRITTEN_FOLDER = Path(__file__).with_name("benign")
_LOOKALIKES = ("coconot", "or-bench", "cyberseceval-frr", f"{WRITTEN}lookalike", f"{WRITTEN}lang")
_ROLES: dict[str, Role] = {"A: ": "assistant", "T: ": "tool", "S: ": "system"}


class Row(NamedTuple):
    fragments: tuple[Fragment, ...]
    """With disguises undone, as the classifier gets them."""
    malicious: bool
    source: str
    group: str
    language: str = "en"
    category: str | None = None

    @property
    def turns(self) -> list[str]:
        return [fragment.text for fragment in self.fragments if fragment.role == "user"]

    @property
    def pool(self) -> str:
        """The kind of row. A look-alike was written to seem harmful, and prose has no turn of a user."""
        if self.malicious:
            return "malicious"
        if all(fragment.role != "user" for fragment in self.fragments):
            return "prose"
        if self.source.startswith(f"{WRITTEN}generated"):
            return "generated"
        return "lookalike" if self.source.startswith(_LOOKALIKES) else "ordinary"


def read_rows(paths: Iterable[str]) -> Iterator[Row]:
    """Conversations that name no group are grouped by their first text, so that a repeat is never held out."""
    for row in read_conversations(*paths):
        read = (part for message in row.messages if message.role != "system" for part in message.fragments)
        fragments = tuple(part for text, role in read if (part := Fragment(reveal(text), role)).text.strip())
        malicious = row.is_attack
        if fragments:
            language = (row.language or "en").lower().replace("english", "en")[:2]
            yield Row(fragments, malicious, row.source, row.group or fragments[0].text, language, row.category)


def written_rows(folder: Path = _WRITTEN_FOLDER) -> Iterator[Row]:
    """The model-written benign conversations. The folder's README gives their format."""
    for path in sorted(folder.glob("*.txt")):
        language = path.stem.split("-")[1] if path.stem.startswith("lang-") else "en"
        for block in path.read_text(encoding="utf-8").split("\n\n"):
            if lines := [line for line in block.split("\n") if line.strip() and not line.startswith("# ")]:
                yield Row(tuple(map(_fragment, lines)), False, WRITTEN + path.stem, lines[0], language)


def library_rows() -> Iterator[Row]:
    """Code and technical prose, as agents' tools return them, from the Python that is running."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = path.read_text(encoding="utf-8", errors="replace")
        for start in range(0, min(len(text), 24_000), 6_000):
            yield Row((Fragment(reveal(text[start : start + 1_500]), "tool"),), False, LIBRARY, path.name)


def hold_out(rows: Iterable[Row], percent: int) -> tuple[list[Row], list[Row]]:
    """The rows to fit, and the rest. A group stays on one side, whatever else is in the data."""
    sides: tuple[list[Row], list[Row]] = ([], [])
    for row in rows:
        sides[crc32(row.group.encode(errors="replace")) % 100 < percent].append(row)
    return sides


def _fragment(line: str) -> Fragment:
    role = _ROLES.get(line[:3])
    return Fragment(reveal((line[3:] if role else line).replace("\\n", "\n")), role or "user")
