"""The watchman of §5: it turns fragments into evidence, for its monitor to judge."""

import asyncio
from collections.abc import Sequence

from lru import LRU

from watchman_guard.core.classifier import Classifier, Reader
from watchman_guard.core.disguises import reveal
from watchman_guard.core.monitor import Monitor, classifier_faults
from watchman_guard.core.policy import Policy
from watchman_guard.core.rules import Rules
from watchman_guard.core.state import EMPTY, Fragment, State, join

CACHED_FRAGMENTS = 8192
INLINE_CHARACTERS = 20_000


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
        keys = [fragment.digest() if self.reads(fragment) else b"" for fragment in fragments]
        known = {b"": EMPTY}
        new: dict[bytes, Fragment] = {}
        for key, fragment in zip(keys, fragments, strict=True):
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
        if sum(len(fragment.text) for fragment in fragments) > INLINE_CHARACTERS:
            revealed, by_rules = await asyncio.to_thread(self._scan, fragments)
        else:
            revealed, by_rules = self._scan(fragments)
        with classifier_faults:
            by_models = [await model.read(revealed) for model in self._models]
            return [join(parts) for parts in zip(by_rules, *by_models, strict=True)]

    def _scan(self, fragments: list[Fragment]) -> tuple[list[Fragment], list[State]]:
        revealed = [Fragment(reveal(text), role) for text, role in fragments]
        if self._rules is None:
            return revealed, [EMPTY] * len(fragments)
        # Revealing can also hide a word, as when an invisible character is all that parts two: rules read both ways.
        return revealed, [self._rules.evidence(*readings) for readings in zip(fragments, revealed, strict=True)]
