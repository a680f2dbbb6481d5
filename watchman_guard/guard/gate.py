"""Judge-and-commit: one request against its history and its stored states, atomically for each key."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.explain import explain
from watchman_guard.core.message import fragments_of
from watchman_guard.core.monitor import MEDIA, RULE
from watchman_guard.core.policy import CLOSED
from watchman_guard.core.state import EMPTY, Excerpt, State, join
from watchman_guard.core.watchman import Watchman
from watchman_guard.errors import CheckFailed, StoreError, UnknownResponse
from watchman_guard.guard.decision import Decision, Scope
from watchman_guard.guard.history import Histories, History
from watchman_guard.guard.locks import Locks
from watchman_guard.guard.memory import Held, Memory
from watchman_guard.guard.question import Caller, Question
from watchman_guard.stores.base import Store, Write

_EXPLAINING = 0.05
"""The share of the deadline that finding the turns behind a refusal may take."""


class _Sent(Struct, frozen=True):
    """What the request itself brings."""

    history: History
    state: State
    turn: State
    has_media: bool
    recent: tuple[Excerpt, ...]


class _Stored(Struct, frozen=True):
    conversations: Sequence[Held] = ()
    responses: Sequence[Held] = ()
    user: Held | None = None


class Gate:
    """Raises CheckFailed where it cannot decide. With no store, only the request itself is judged."""

    def __init__(self, watchman: Watchman, store: Store | None, past_refusals: Sequence[str] = ()) -> None:
        self.watchman, self._policy, self._monitor = watchman, watchman.policy, watchman.monitor
        self.histories = Histories(watchman, past_refusals)
        self.memory = None if store is None else Memory(watchman, store)
        self._locks = Locks()

    async def judge(self, question: Question) -> Decision:
        sent = await self._read(question)
        caller = question.caller
        if self.memory is None:
            return await self._decide(question, sent, _Stored())
        named: tuple[str, ...] = (question.previous,) if question.previous else ()
        named += sent.history.references
        responses = await self._responses(self.memory, caller, named) if named else []
        keys = [caller.key("conversation", name) for name in caller.conversations]
        if has_user := caller.user is not None and self._policy.per_user:
            keys.insert(0, caller.key("user", str(caller.user)))
        if not keys:
            return await self._decide(question, sent, _Stored(responses=responses))
        await self._locks.acquire(keys[0])
        try:
            while True:
                held = await self.memory.load(keys)
                stored = _Stored(held[has_user:], responses, self.memory.aged(held[0]) if has_user else None)
                decision = await self._decide(question, sent, stored)
                if await self._commit(self.memory, caller, decision, stored):
                    return decision
                await asyncio.sleep(0)  # Another worker got there first. Yielding lets the deadline apply.
        finally:
            self._locks.release(keys[0])

    async def _read(self, question: Question) -> _Sent:
        history = await self.histories.read(question.items, question.read)
        state, has_media, turn = history.state | question.known, history.has_media, EMPTY
        if question.extra:
            turn = await self.watchman.observe(fragments_of(question.extra))
            state, has_media = state | turn, has_media or any(message.has_media for message in question.extra)
        if self.watchman.classifier is None:
            return _Sent(history, state, turn, has_media, ())
        turn |= await self.histories.newest(question.items, question.read, history)
        recent = await self.histories.recent(question.items, question.read, history)
        return _Sent(history, state, turn, has_media, recent)

    async def _responses(self, memory: Memory, caller: Caller, names: tuple[str, ...]) -> list[Held]:
        responses = await memory.load([caller.key("response", name) for name in names])
        if any(held.raw is None for held in responses) and self._policy.mode == "enforce":
            raise UnknownResponse(
                "the request builds on a stored response or item that this guard has no state for: it has expired, "
                "or did not pass through the guard with this key. Send the history in `input` instead"
            )
        return responses

    async def _decide(self, question: Question, sent: _Sent, stored: _Stored) -> Decision:
        history, earlier = sent.history, [*stored.conversations, *stored.responses]
        remembered = join([held.state for held in earlier])
        decision = Decision(True, "allow", "safe", turn=history.turns, state=sent.state | remembered, before=remembered)
        decision.messages = history.kept(question.items)
        decision.refusals = max([history.refusals, question.refusals, *[held.refusals for held in earlier]])
        decision.parent = question.previous
        if question.previous and stored.responses and stored.responses[0].refused:
            decision.parent = stored.responses[0].parent
        if self._policy.lock_after and decision.refusals >= self._policy.lock_after:
            return self._refuse(decision, "locked", Assessment(1.0))
        if len(question.items) - 1 in history.dropped:  # Nothing follows our refusal, so nothing is left to forward.
            return self._refuse(decision, "repeat", Assessment(1.0))
        if sent.has_media and self._policy.media == "refuse":
            return self._refuse(decision, "media", MEDIA)
        scopes: list[tuple[Scope, State, float]] = [("conversation", EMPTY, self._monitor.threshold)]
        if stored.user and (of_user := stored.user.state | stored.user.older) is not EMPTY:
            scopes.append(("user", of_user, self._monitor.user_threshold))
        for scope, wider, threshold in scopes:
            found = await self._monitor.assess((decision.state | wider).showing(sent.recent), sent.turn)
            if found.risk >= threshold:
                decision.scope = scope
                with suppress(CheckFailed, TimeoutError):  # A refusal stands without its explanation.
                    async with asyncio.timeout(self._policy.deadline * _EXPLAINING):
                        decision.because = await self._because(question, history, found, remembered | wider, threshold)
                return self._refuse(decision, "rule" if str(found.category).startswith(RULE) else "classifier", found)
            decision.risk = max(decision.risk, found.risk)
        return decision

    def _refuse(self, decision: Decision, reason: str, found: Assessment) -> Decision:
        decision.outcome, decision.reason, decision.risk, decision.category = "refuse", reason, *found[:2]
        if self._policy.mode == "enforce":
            decision.allowed = False
            decision.refusal = CLOSED if reason == "locked" else self._policy.refusal
            decision.refusals += reason != "locked"
        return decision

    async def _because(
        self, question: Question, history: History, found: Assessment, stored: State, threshold: float
    ) -> tuple[int, ...]:
        numbers, evidence = await self.histories.by_turn(question.items, question.read, history)
        if not found.because and (await self._monitor.assess(join(evidence), EMPTY)).risk >= threshold:
            stored = EMPTY  # The store holds these same turns, and would hide them from the search.
        indexes = await explain(self._monitor, evidence, threshold, found.because, stored)
        return tuple(dict.fromkeys(numbers[index] for index in indexes))

    async def _commit(self, memory: Memory, caller: Caller, decision: Decision, stored: _Stored) -> bool:
        """Refused text is never committed; only the count of refusals is."""
        writes: list[Write] = []
        passed = decision.outcome == "allow"
        if stored.user and passed:
            writes += memory.grow_user(stored.user, stored.user.state | decision.state, decision.risk)
        for held in stored.conversations:
            state = decision.state if passed else held.state
            owned = held if caller.user is None else held.claimed_by(caller.owners)
            writes += memory.grow_conversation(owned, state, decision.refusals, decision.risk)
        try:
            return not writes or await memory.store.commit(writes)
        except StoreError as error:
            if passed:
                raise
            decision.error = error  # The refusal stands, or `on_error: allow` would turn it into a pass.
            return True
