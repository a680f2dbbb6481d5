"""Stored states: loading them as the running watchman understands them, and what to write back."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from watchman_guard.core.state import EMPTY, State
from watchman_guard.core.watchman import Watchman
from watchman_guard.guard.decision import Decision
from watchman_guard.stores.base import Store, Write
from watchman_guard.stores.record import FORMAT, Packed, Record, decode, encode

# An unchanged state is written again, to renew its expiry, once this share of its life has passed.
_RENEW_AFTER = 0.01
# A state is protected from eviction from this share of the threshold upwards.
_RISKY_SHARE = 0.5
_MOST_OWNERS = 16


class Held(NamedTuple):
    """What was under a key. `raw` is None where there was nothing."""

    key: str
    raw: bytes | None = None
    state: State = EMPTY
    older: State = EMPTY
    since: float = 0
    written: float = 0
    """Zero where it was rebuilt, and so needs writing."""
    refusals: int = 0
    refused: bool = False
    parent: str | None = None
    owners: tuple[str, ...] = ()

    def claimed_by(self, owners: tuple[str, ...]) -> "Held":
        """With more owners, and due for writing if any is new."""
        added = [owner for owner in owners if owner not in self.owners and not self.key.startswith(owner)]
        return self._replace(owners=(*self.owners, *added)[-_MOST_OWNERS:], written=0) if added else self


class Memory:
    def __init__(self, watchman: Watchman, store: Store) -> None:
        self._watchman, self._policy, self.store = watchman, watchman.policy, store

    async def load(self, keys: Sequence[str]) -> list[Held]:
        values = await self.store.load(keys)
        return [Held(key) if raw is None else await self._open(key, raw) for key, raw in zip(keys, values, strict=True)]

    def aged(self, user: Held) -> Held:
        """A user's evidence is kept in two periods, so that the old part expires even if the user is never idle."""
        now, period = time.time(), self._policy.user_ttl
        if now < user.since + period:
            return user
        if now < user.since + 2 * period:
            return user._replace(state=EMPTY, older=user.state, since=user.since + period, written=0)
        return Held(user.key, user.raw, since=now)

    def grow_user(self, user: Held, state: State, risk: float) -> list[Write]:
        if user.written and state == user.state:
            return []
        ttl = user.since + 2 * self._policy.user_ttl - time.time()
        return [self._write(user._replace(state=state), risk, max(ttl, 0.001))]

    def grow_conversation(self, held: Held, state: State, refusals: int, risk: float) -> list[Write]:
        fresh = time.time() < held.written + _RENEW_AFTER * self._policy.conversation_ttl
        if fresh and refusals == held.refusals and state == held.state:
            return []
        return [self._write(held._replace(state=state, refusals=refusals), risk, self._policy.conversation_ttl)]

    def snapshot(self, held: Held, decision: Decision, answer: State) -> Write:
        """A response's state. Evicting one is safe, because an id with no state is an error."""
        state = decision.state | answer if decision.allowed else decision.before
        kept = Held(held.key, held.raw, state, refusals=decision.refusals, owners=held.owners)
        if not decision.allowed:
            kept = kept._replace(refused=True, parent=decision.parent)
        return self._write(kept, 0, self._policy.conversation_ttl)._replace(risky=False)

    def _write(self, held: Held, risk: float, ttl: float) -> Write:
        record = Record(
            FORMAT,
            self._watchman.model_fingerprint,
            self._watchman.concepts_fingerprint,
            Packed.of(held.state),
            Packed.of(held.older),
            held.since,
            time.time(),
            held.refusals,
            held.refused,
            held.parent,
            held.owners,
        )
        telling = held.state.concepts or held.older.concepts or held.refusals
        risky = bool(telling) or risk >= _RISKY_SHARE * self._watchman.monitor.threshold
        return Write(held.key, held.raw, encode(record), ttl, risky)

    async def _open(self, key: str, raw: bytes) -> Held:
        record = decode(raw)
        state, older, written = record.state.unpack(), record.older.unpack(), record.written
        same_model = record.model == self._watchman.model_fingerprint
        if not same_model or record.concepts != self._watchman.concepts_fingerprint:
            state, older = [await self._watchman.rebuild(each, same_model=same_model) for each in (state, older)]
            written = 0
        notes = (record.refusals, record.refused, record.parent, record.owners)
        return Held(key, raw, state, older, record.since, written, *notes)
