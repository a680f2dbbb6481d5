"""What a store must do: keep bytes under keys, and change them only if nobody else has."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple, Protocol


class Write(NamedTuple):
    key: str
    expected: bytes | None
    """The value that was loaded and judged, or None for a key that was absent."""
    value: bytes
    ttl: float
    """Seconds until it expires."""
    risky: bool = False
    """It holds evidence that matters, so it must not be evicted to make room."""


class Store(Protocol):
    """Every method raises StoreError when it fails or takes too long."""

    async def load(self, keys: Sequence[str]) -> list[bytes | None]:
        """The value under each key, or None where there is none or it has expired."""

    async def commit(self, writes: Sequence[Write]) -> bool:
        """Compare and set, in order. False if a key no longer holds its expected value.

        Writes before that key may stand: states only grow, and the caller judges again. Raises StoreFull when a new
        key needs room and every stored value is risky.
        """

    async def delete(self, keys: Sequence[str]) -> int:
        """Erase the keys, and say how many there were."""

    def scan(self, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        """Every live key that starts with `prefix`, with its value."""

    async def ping(self) -> None:
        """Return if the store is working."""

    async def aclose(self) -> None: ...
