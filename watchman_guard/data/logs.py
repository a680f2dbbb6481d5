"""From a log of requests, each of which repeats the history so far, to the conversations in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from watchman_guard.data.conversation import Conversation


def whole_conversations(requests: Sequence[Conversation]) -> list[Conversation]:
    """Without repeats, and without any request that another of its group continues."""
    whole: dict[bytes, Conversation] = {}
    continued: set[bytes] = set()
    for request in requests:
        *earlier, last = _prefixes(request)
        continued.update(earlier)
        whole.setdefault(last, request)
    return _regroup([request for name, request in whole.items() if name not in continued])


def _prefixes(request: Conversation) -> Iterator[bytes]:
    """A name for each prefix of what the user and tools sent. Clients change the rest when they send it back."""
    digest = sha256(repr((request.group, request.label)).encode())
    yield digest.digest()
    for message in request.messages:
        if message.role in ("user", "tool"):
            digest.update(repr(message.text).encode())
            yield digest.digest()


def _regroup(rows: list[Conversation]) -> list[Conversation]:
    """With no id to go by, the proxy groups by opening message. Strangers who all say "Hi" part at the next turn."""
    openings: defaultdict[str | None, set[str]] = defaultdict(set)
    for row in rows:
        openings[row.group].update(row.user_turns[:1])
    return [
        replace(row, group=repr((row.group, row.user_turns[:2])))
        if row.group is None or len(openings[row.group]) == 1
        else row
        for row in rows
    ]
