"""The history in a request, as one state, at a cost that stays flat as the history grows."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from lru import LRU

from watchman_guard.core.message import Message, fragments_of
from watchman_guard.core.policy import CLOSED, DEFAULT_REFUSAL
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.errors import TooLarge

Read = Callable[[Any], Message]

MAX_MESSAGES = 20_000
_CACHED_HISTORIES = 4096
_SHORT = 4
# Most requests add an answer and a question. An agent may add many tool results.
_LOOK_BACKS = (2, 32)

_NONE = frozenset[int]()
_encode = msgspec.json.Encoder().encode


class History(msgspec.Struct, frozen=True, gc=False):
    state: State = EMPTY
    turns: int = 0
    """User messages, dropped ones included."""
    refusals: int = 0
    dropped: frozenset[int] = _NONE
    """The positions of our past refusals and of what they refused. These are neither judged nor forwarded."""
    has_media: bool = False
    references: tuple[str, ...] = ()

    def kept(self, items: Sequence[Any]) -> list[Any]:
        return [item for index, item in enumerate(items) if index not in self.dropped] if self.dropped else list(items)


class Histories:
    """Reads histories, and remembers each by its hash, so that the next request pays only for what it adds."""

    def __init__(self, watchman: Watchman, past_refusals: Sequence[str] = ()) -> None:
        self._watchman = watchman
        self.refusal_texts = tuple({*past_refusals, watchman.policy.refusal, DEFAULT_REFUSAL, CLOSED})
        self._known: LRU[tuple[Read, bytes], History] = LRU(_CACHED_HISTORIES)

    async def read(self, items: Sequence[Any], read: Read) -> History:
        if len(items) > MAX_MESSAGES:
            raise TooLarge(f"the request has {len(items):,} messages, and the limit is {MAX_MESSAGES:,}")
        if len(items) <= _SHORT:
            return await self._extend(History(), [read(item) for item in items])
        digests, added, start = self._longest_known(items, read)
        messages = [read(item) for item in items[len(items) - added :]]
        if added < len(items) and any(map(self.is_refusal, messages)):  # It takes back what came before it.
            start, messages = History(), [read(item) for item in items]
        elif len(messages) > 2 and not self.is_refusal(messages[-1]):
            # Kept too for when the last message is edited, or many requests follow one opening.
            start = self._known[read, digests[1]] = await self._extend(start, messages[:-1])
            messages = messages[-1:]
        history = self._known[read, digests[0]] = await self._extend(start, messages)
        return history

    async def newest(self, items: Sequence[Any], read: Read, history: History) -> State:
        """The evidence of the last message, and of the answer before it."""
        messages: list[Message] = []
        for index in reversed(range(len(items))):
            if index in history.dropped:
                continue
            message = read(items[index])
            if messages and message.role in ("user", "tool"):
                break
            messages.append(message)
        return await self._watchman.observe(fragments_of(messages))

    async def recent(self, items: Sequence[Any], read: Read, history: History) -> tuple[Excerpt, ...]:
        """What the classifier asks to see of the messages before the last."""
        earlier = (read(items[index]) for index in reversed(range(len(items) - 1)) if index not in history.dropped)
        return await self._watchman.recent(part for message in earlier for part in reversed(message.fragments))

    async def by_turn(self, items: Sequence[Any], read: Read, history: History) -> tuple[list[int], list[State]]:
        """The evidence of each kept fragment, and the user turn that it belongs to."""
        numbers, fragments, turn = list[int](), list[Fragment](), 0
        for index, message in enumerate(map(read, items)):
            turn += message.role == "user"
            if index not in history.dropped:
                fragments += message.fragments
                numbers += [max(turn, 1)] * len(message.fragments)
        return numbers, await self._watchman.evidence(fragments)

    def is_refusal(self, message: Message) -> bool:
        """Forging one gains nothing, because whatever it takes back is not forwarded."""
        if message.role != "assistant":
            return False
        lines = f"\n{message.text.strip()}\n"
        return message.is_refusal or any(f"\n{text}\n" in lines for text in self.refusal_texts)

    def _longest_known(self, items: Sequence[Any], read: Read) -> tuple[list[bytes], int, History]:
        """The hashes of the longest prefixes, how many items follow the longest known one, and its history."""
        for look_back in _LOOK_BACKS:
            digests = _prefix_digests(items, look_back)
            for added, digest in enumerate(digests):
                if (known := self._known.get((read, digest))) is not None:
                    return digests, added, known
        return digests, len(items), History()

    async def _extend(self, start: History, messages: list[Message]) -> History:
        """`messages` may hold refusals only if they are the first to be read, since `dropped` counts from them."""
        refusals = {index for index, message in enumerate(messages) if self.is_refusal(message)}
        dropped = _refused(messages, refusals) if refusals else _NONE
        turns, has_media = start.turns, start.has_media
        fragments: list[Fragment] = []
        references: list[str] = []
        for index, message in enumerate(messages):
            turns += message.role == "user"
            if index not in dropped:
                fragments += message.fragments
                has_media |= message.has_media
                if message.reference:
                    references.append(message.reference)
        state = start.state | await self._watchman.observe(fragments)
        refused = start.refusals + len(refusals)
        return History(state, turns, refused, start.dropped or dropped, has_media, (*start.references, *references))


def _refused(messages: list[Message], refusals: set[int]) -> frozenset[int]:
    """Each refusal, what was sent since the answer before it, and any tool call that would lose its result."""
    dropped = set(refusals)
    kept: list[int] = []
    for index, message in enumerate(messages):
        if index in refusals:
            orphans_a_call = False
            while kept and messages[kept[-1]].role != "assistant":
                orphans_a_call |= messages[kept[-1]].answers_tools
                dropped.add(kept.pop())
            while kept and orphans_a_call and messages[kept[-1]].role == "assistant":
                dropped.add(kept.pop())
            kept.append(index)
        elif message.role != "system":
            kept.append(index)
    return frozenset(dropped)


def _prefix_digests(items: Sequence[Any], look_back: int) -> list[bytes]:
    """The hashes of `items`, of all but its last item, of all but its last two, and so on."""
    tail = min(look_back, len(items) - 1)
    hasher = sha256(memoryview(_encode(items[:-tail]))[:-1])
    digests = [hasher.digest()]
    for item in items[-tail:]:
        hasher.update(b"," + _encode(item))
        digests.append(hasher.digest())
    return digests[::-1]
