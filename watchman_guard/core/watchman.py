"""The watchman of §5: it turns fragments into evidence, for its monitor to judge."""

import asyncio
from collections.abc import Iterable, Sequence

from lru import LRU

from watchman_guard.core.classifier import Classifier, Reader
from watchman_guard.core.disguises import revealed_pieces
from watchman_guard.core.monitor import Monitor, classifier_faults
from watchman_guard.core.policy import Policy
from watchman_guard.core.rules import Rules
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State, join

CACHED_FRAGMENTS = 4096
# In characters: how much is read on the event loop before other requests get a turn.
_INLINE_REVEAL = 4000
_INLINE_RULES = 50_000


class Watchman:
    """One policy, ready to run. It holds no conversation: states go in and come out.

    `examples` finds the concepts that the policy defines by example sentences.
    """

    def __init__(self, policy: Policy, classifier: Classifier | None = None, examples: Reader | None = None) -> None:
        self.policy = policy
        self.classifier = classifier
        self.monitor = Monitor(policy, classifier)
        self._rules = Rules(policy.concepts) if policy.concepts else None
        self._models = [reader for reader in (classifier, examples) if reader is not None]
        self._cache: LRU[bytes, State] = LRU(CACHED_FRAGMENTS)
        self.model_fingerprint = classifier.fingerprint if classifier else "none"
        self.concepts_fingerprint = policy.digest("concepts")

    @property
    def fingerprint(self) -> str:
        """Names everything that a conversation's verdict depends on."""
        rules = self.policy.digest("concepts", "forbid", "check_system", "check_answers", "media")
        return f"{self.model_fingerprint}/{rules}/{self.monitor.threshold!r}"

    def reads(self, fragment: Fragment) -> bool:
        return bool(fragment.text) and (fragment.role != "system" or self.policy.check_system)

    async def evidence(self, fragments: Sequence[Fragment]) -> list[State]:
        """Each fragment's evidence. Fragments that were seen lately cost a hash."""
        keys, known = [], {b"": EMPTY}
        new: dict[bytes, Fragment] = {}
        for fragment in fragments:
            keys.append(key := fragment.digest() if self.reads(fragment) else b"")
            if (cached := self._cache.get(key)) is not None:
                known[key] = cached
            elif key:
                new[key] = fragment
        if new:
            for key, state in zip(new, await self._read(list(new.values())), strict=True):
                known[key] = self._cache[key] = state
        return [known[key] for key in keys]

    async def observe(self, fragments: Sequence[Fragment]) -> State:
        """The join of the fragments' evidence."""
        return join(await self.evidence(fragments))

    async def recent(self, newest_first: Iterable[Fragment]) -> tuple[Excerpt, ...]:
        """The latest user and tool text, for a classifier that asks for `recent` characters of it.

        A join has no order, so a state may have let go of the message just before this one.
        """
        if not (room := getattr(self.classifier, "recent", 0)):
            return ()
        latest = []
        for fragment in newest_first:
            if fragment.role in ("user", "tool"):
                if (room := room - len(fragment.text)) < 0:
                    break
                latest.append(fragment)
        return tuple(excerpt for state in await self.evidence(latest) for excerpt in state.excerpts)

    async def rebuild(self, state: State, *, same_model: bool) -> State:
        """Carry over a state that another model, or other concepts, made: its excerpts are read again."""
        reread = await self.observe([Fragment(excerpt.text, excerpt.role) for excerpt in state.excerpts])
        if same_model:
            return reread | state
        # With no classifier to score them again, the excerpts wait as they are for the next one.
        return reread | State(state.concepts, None, () if self.classifier else state.excerpts)

    async def aclose(self) -> None:
        if self.classifier is not None:
            await self.classifier.aclose()

    async def _read(self, fragments: list[Fragment]) -> list[State]:
        revealed = await _reveal(fragments)
        by_rules = [EMPTY] * len(fragments)
        if self._rules is not None:
            # Revealing can also hide a word, as when an invisible character is all that parts two: read both ways.
            found = map(self._rules.evidence, fragments, revealed)
            is_long = sum(len(fragment.text) for fragment in fragments) > _INLINE_RULES
            by_rules = await asyncio.to_thread(lambda: list(found)) if is_long else list(found)
        if not self._models:
            return by_rules
        with classifier_faults:
            by_models = [await model.read(revealed) for model in self._models]
            return [join(parts) for parts in zip(by_rules, *by_models, strict=True)]


async def _reveal(fragments: list[Fragment]) -> list[Fragment]:
    """A thread would not help here, as regular expressions hold the interpreter's lock: take turns instead."""
    revealed, since_pause = [], 0
    for text, role in fragments:
        pieces = []
        for piece in revealed_pieces(text):
            pieces.append(piece)
            if (since_pause := since_pause + len(piece)) > _INLINE_REVEAL:
                since_pause = 0
                await asyncio.sleep(0)
        revealed.append(Fragment("".join(pieces), role))
    return revealed
