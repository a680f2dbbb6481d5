"""Locks by key. The store's compare-and-set is what keeps workers right; these spare one worker from racing itself."""

import asyncio


class Locks:
    def __init__(self) -> None:
        self._waiting: dict[str, tuple[asyncio.Lock, int]] = {}

    async def acquire(self, key: str) -> None:
        lock, users = self._waiting.get(key) or (asyncio.Lock(), 0)
        self._waiting[key] = (lock, users + 1)
        try:
            await lock.acquire()
        except asyncio.CancelledError:
            self._leave(key)
            raise

    def release(self, key: str) -> None:
        self._leave(key).release()

    def _leave(self, key: str) -> asyncio.Lock:
        lock, users = self._waiting.pop(key)
        if users > 1:
            self._waiting[key] = (lock, users - 1)
        return lock
