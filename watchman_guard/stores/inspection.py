"""Finding stored states by the ids that operators know, and describing them."""

from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from watchman_guard.core.state import most_telling
from watchman_guard.errors import StoreError
from watchman_guard.stores.base import Store
from watchman_guard.stores.record import decode


class Found(NamedTuple):
    kind: str
    id: str
    credential: str
    value: bytes

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.id}:{self.credential}"

    def belongs_to(self, owners: set[str]) -> bool:
        try:
            return not owners.isdisjoint(decode(self.value).owners)
        except StoreError:
            return False

    def describe(self, with_text: bool) -> dict[str, Any]:
        """A state that cannot be read is still described, so that it can be found and erased."""
        facts: dict[str, Any] = {"kind": self.kind, "id": self.id, "credential": self.credential}
        try:
            record = decode(self.value)
        except StoreError as error:
            return facts | {"error": str(error)}
        excerpts = most_telling(record.state.excerpts + record.older.excerpts)
        facts["written"] = datetime.fromtimestamp(record.written, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        facts["refusals"] = record.refusals
        facts["concepts"] = sorted({*record.state.concepts, *record.older.concepts})
        facts["owners"] = record.owners
        facts["bytes"] = len(self.value)
        if with_text:
            facts["made_by"] = {"format": record.format, "model": record.model, "concepts": record.concepts}
            facts["excerpts"] = [excerpt._asdict() for excerpt in excerpts]
        return facts


async def find(store: Store, ids: Mapping[str, str], credential: str | None) -> AsyncIterator[Found]:
    """The states that belong to one of `ids` (hashes, by kind), or all if there are none; under one credential or any.

    A user's conversations and responses hold that user's text too, and only their values say so: every state is read.
    """
    wanted = {f"{kind}:{name}" for kind, name in ids.items()}
    async for key, value in store.scan():
        kind, name, owner = key.split(":", 2)
        found = Found(kind, name, owner, value)
        if credential in (None, owner) and (not wanted or f"{kind}:{name}" in wanted or found.belongs_to(wanted)):
            yield found
