"""The limits that every store keeps to."""

from dataclasses import dataclass

from watchman_guard.errors import StoreFull

SLOT_BYTES = 4096
SAMPLE = 16
"""How many states are drawn to choose one to evict."""


@dataclass(frozen=True, slots=True)
class Bounds:
    max_states: int = 500_000
    """Counted in slots, so that one number bounds both states and bytes."""
    timeout: float = 2.0
    """Seconds that one call may take."""

    @property
    def share(self) -> int:
        """A caller whose risky states take this many slots gets no new ones: the rest is kept for other callers."""
        return self.max_states - self.max_states // 10

    @property
    def ceiling(self) -> int:
        """States that are already stored may grow this far, so that a flood of new ids does not lock them out."""
        return self.max_states + self.max_states // 4


def slots(value: bytes) -> int:
    return max(1, -(-len(value) // SLOT_BYTES))


def caller(key: str) -> str:
    """The hashed credential that a key is scoped under."""
    return key.rpartition(":")[2]


def full() -> StoreFull:
    return StoreFull(
        "the store has no room, and its states are too risky to evict: "
        "wait for some to expire, erase some, or raise max_states in the store's URL"
    )
