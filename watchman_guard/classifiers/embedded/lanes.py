"""Reading off the event loop, in lanes by size, so that a short message never queues behind a long one."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from watchman_guard.core.state import Fragment, State
from watchman_guard.errors import Overloaded, TooLarge

Checkpoint = Callable[[], None]
"""Called between steps of long work. It raises once nobody waits for the result."""

T = TypeVar("T")

MAX_CHARACTERS = 8_000_000
"""In one fragment: about two million tokens, which is more than models take."""

_LANES = ((4_000, 4_000_000, 0), (100_000, 16_000_000, 5), (sys.maxsize, 64_000_000, 10))
"""For each lane: the largest request and the largest backlog, in characters, and how nice its threads are."""
_OVERHEAD = 30
"""What a fragment costs over its length, in characters."""


def carry_on() -> None:
    """The checkpoint of work that nobody can cancel."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Lanes:
    """Holds no event loop's objects between calls, so that any loop, in any thread, can use it."""

    def __init__(self, read: Callable[[Fragment, Checkpoint], State]) -> None:
        self._read = read
        self._cores = usable_cores()
        self._lanes = [_Lane(*limits, self._cores) for limits in _LANES]

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        if not fragments:
            return []
        lengths = [len(fragment.text) for fragment in fragments]
        if max(lengths) > MAX_CHARACTERS:
            raise TooLarge(
                f"a message has {max(lengths):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it"
            )
        tasks = [partial(self._read, fragment) for fragment in fragments]
        return await self.run(tasks, sum(lengths) + _OVERHEAD * len(fragments))

    async def run(self, tasks: Sequence[Callable[[Checkpoint], T]], size: int) -> list[T]:
        """The results of tasks that read `size` characters in all."""
        lane = next(lane for lane in self._lanes if size <= lane.largest)
        shares = 1 if lane is self._lanes[0] else min(self._cores, len(tasks))
        job = _Job(tasks)
        lane.admit(size)
        try:
            loop = asyncio.get_running_loop()
            running = [loop.run_in_executor(lane.threads, job.run) for _ in range(shares)]
            await (running[0] if shares == 1 else asyncio.gather(*running))
        finally:
            job.abandoned = True
            lane.release(size)
        return [job.results[index] for index in range(len(tasks))]

    def close(self) -> None:
        for lane in self._lanes:
            lane.threads.shutdown(wait=False, cancel_futures=True)


class _Job(Generic[T]):
    """One request's tasks. Each thread that runs it takes the next that is left."""

    def __init__(self, tasks: Sequence[Callable[[Checkpoint], T]]) -> None:
        self._left = iter(list(enumerate(tasks)))
        self.results: dict[int, T] = {}
        self.abandoned = False

    def run(self) -> None:
        for index, task in self._left:
            self.results[index] = task(self._checkpoint)

    def _checkpoint(self) -> None:
        if self.abandoned:
            raise CancelledError


class _Lane:
    def __init__(self, largest: int, capacity: int, niceness: int, cores: int) -> None:
        self.largest = largest
        self.threads = ThreadPoolExecutor(cores, "watchman-read", _be_nice, (niceness,))
        self._capacity = capacity
        self._backlog = 0
        self._lock = threading.Lock()

    def admit(self, size: int) -> None:
        with self._lock:
            if self._backlog and self._backlog + size > self._capacity:
                raise Overloaded("the classifier has too much text waiting. Retry shortly, or add workers")
            self._backlog += size

    def release(self, size: int) -> None:
        with self._lock:
            self._backlog -= size


def _be_nice(niceness: int) -> None:
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        with suppress(OSError):
            os.nice(niceness)
