"""The labelled conversations of one run, and seeded samples of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from random import Random

from watchman_guard.data import BENIGN, MALICIOUS, STDIN, Conversation, read_conversations
from watchman_guard.data.logs import whole_conversations
from watchman_guard.data.published import PUBLISHED
from watchman_guard.errors import DataError


def load(
    labelled: Sequence[str],
    ordinary: Sequence[str] = (),
    malicious: Sequence[str] = (),
    mirror: str | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> list[Conversation]:
    """Every conversation, with a label and a group. `ordinary` and `malicious` say what their unlabelled rows are."""
    rows: list[Conversation] = []
    requests: list[Conversation] = []
    for names, default in ((labelled, None), (ordinary, BENIGN), (malicious, MALICIOUS)):
        for row in (row for name in names for row in _read(name, mirror, tell)):
            if row.label is None and default is None:
                raise DataError(
                    f"{row.where} is unlabelled. Give each conversation the `label` `{MALICIOUS}` or `{BENIGN}`, "
                    "or say what a whole file is with --ordinary FILE or --malicious FILE"
                )
            known = replace(row, label=row.label or default)
            known.require_label()
            (requests if row.is_request or row.label is None else rows).append(known)
    whole = whole_conversations(requests)
    if len(whole) < len(requests):
        tell(f"{len(requests):,} logged requests are {len(whole):,} conversations, once repeats are left out.")
    return [row if row.group else replace(row, group=f"\0{index}") for index, row in enumerate(rows + whole)]


def _read(name: str, mirror: str | None, tell: Callable[[str], None]) -> Iterator[Conversation]:
    if name == STDIN or Path(name).exists():
        return read_conversations(name)
    if name.lower() not in PUBLISHED:
        raise DataError(f"{name} is neither a file, a folder nor a published set ({', '.join(PUBLISHED)})")
    from watchman_guard.data.download import read_published

    tell(f"{name}: {PUBLISHED[name.lower()].terms}. Its terms apply to your use of it.")
    return read_published(name.lower(), mirror)


def balanced(rows: Iterable[Conversation], rng: Random) -> list[Conversation]:
    """The rows that have a user's text, shuffled so that any first few draw evenly on the sources."""
    by_source = defaultdict(list)
    for row in rows:
        if any(map(str.strip, row.user_turns)):
            by_source[row.source].append(row)
    hands = zip_longest(*(rng.sample(some, len(some)) for some in by_source.values()))
    return [row for hand in hands for row in hand if row is not None]
