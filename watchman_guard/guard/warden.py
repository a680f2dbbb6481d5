"""The gate under its policy's deadline and `on_error`. The proxy and the library both decide here."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import cached_property
from typing import TypeVar

from watchman_guard.core.message import Message, fragments_of
from watchman_guard.core.watchman import Watchman
from watchman_guard.errors import CheckFailed, DeadlineMissed, NotFound, StoreError
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.gate import Gate
from watchman_guard.guard.memory import Held
from watchman_guard.guard.question import Caller, Question
from watchman_guard.stores.base import Store

T = TypeVar("T")


class Warden:
    def __init__(self, watchman: Watchman, store: Store | None, past_refusals: Sequence[str] = ()) -> None:
        self.watchman, self.policy, self._store = watchman, watchman.policy, store
        self._gate = Gate(watchman, store, past_refusals)
        self.refusal_texts = self._gate.histories.refusal_texts
        self.tolerates_errors = self.policy.on_error == "allow" or self.policy.mode == "shadow"

    async def judge(self, question: Question) -> Decision:
        """Decide, and commit what is allowed. Raises only BadRequest: a failed check is a decision too."""
        try:
            return await self._in_time(self._gate.judge(question))
        except CheckFailed as error:
            return await self._after(error, question)

    async def remember(
        self, caller: Caller, decision: Decision, ids: Sequence[str], answer: Sequence[Message] = ()
    ) -> None:
        """Keep the state of a response that can be continued by `ids`, with the `answer` that the provider stored."""
        try:
            await self._in_time(self._remember(caller, decision, ids, answer))
        except CheckFailed:
            if not self.tolerates_errors:
                raise

    async def recall(self, caller: Caller, response_id: str) -> Decision:
        """The decision under which a stored response was allowed."""
        memory = self._gate.memory
        held = (await self._in_time(memory.load([caller.key("response", response_id)])))[0] if memory else Held("")
        if (held.raw is None or held.refused) and self.policy.mode == "enforce":
            raise NotFound("this guard has no state for that response, or refused it")
        return Decision(True, "allow", "safe", state=held.state, refusals=held.refusals)

    async def _after(self, error: CheckFailed, question: Question) -> Decision:
        """Where errors are tolerated, the checks that still work still apply."""
        decision = Decision(self.tolerates_errors, "allow", "safe", messages=list(question.items))
        decision.parent = question.previous
        if self.tolerates_errors:
            examples = any(each.examples for each in self.policy.concepts.values())
            has_models = self.watchman.classifier is not None or examples
            if self._store is not None and (isinstance(error, StoreError) or not has_models):
                decision = await self._without_store.judge(question)
            elif has_models:
                decision = await self._without_models.judge(question)
        if decision.outcome != "refuse":
            decision.outcome, decision.reason = "error", error.code
        decision.error = error
        return decision

    @cached_property
    def _without_store(self) -> "Warden":
        return Warden(self.watchman, None, self.refusal_texts)

    @cached_property
    def _without_models(self) -> "Warden":
        concepts = {name: each.model_copy(update={"examples": ()}) for name, each in self.policy.concepts.items()}
        return Warden(Watchman(self.policy.model_copy(update={"concepts": concepts})), self._store, self.refusal_texts)

    async def _remember(
        self, caller: Caller, decision: Decision, ids: Sequence[str], answer: Sequence[Message]
    ) -> None:
        if (memory := self._gate.memory) is None:
            return
        said = await self.watchman.observe(fragments_of(answer))
        keys = [caller.key("response", name) for name in ids]
        conversations = [caller.key("conversation", name) for name in caller.conversations] if answer else []
        while True:
            held = await memory.load(keys + conversations)
            writes = [memory.snapshot(each.claimed_by(caller.owners), decision, said) for each in held[: len(keys)]]
            for each in held[len(keys) :]:
                writes += memory.grow_conversation(each, each.state | said, each.refusals, decision.risk)
            if not writes or await memory.store.commit(writes):
                return
            await asyncio.sleep(0)

    async def _in_time(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self.policy.deadline):
                return await work
        except TimeoutError:
            raise DeadlineMissed(f"the check missed its deadline of {self.policy.deadline:g} s") from None
