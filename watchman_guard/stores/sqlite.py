"""The default store: one SQLite file that workers share, or a database in memory.

A statement takes less time than a hand-over to a thread, so loads and commits run on the event loop. They never wait
there for a lock: they yield and try again.
"""

import asyncio
import random
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from watchman_guard.errors import StoreError
from watchman_guard.stores.base import Write
from watchman_guard.stores.bounds import Bounds
from watchman_guard.stores.sqlite_file import Janitor, checkpoint, connect, create_private, keep_private
from watchman_guard.stores.sqlite_table import Table

A = TypeVar("A")
R = TypeVar("R")


class SqliteStore:
    def __init__(self, path: Path | None, bounds: Bounds) -> None:
        """With no path, the states are kept in memory."""
        self._path, self._bounds = path, bounds
        self._lock = threading.Lock()
        self._swept = time.monotonic()
        try:
            self._table = _open(path, bounds)
            self._janitor = Janitor(path, bounds) if path else None
        except (OSError, sqlite3.Error, StoreError) as error:
            raise StoreError(f"cannot use {path} as the store: {getattr(error, 'strerror', error)}") from None
        if self._janitor:
            self._janitor.start()

    async def load(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._call(self._table.load, keys)

    async def commit(self, writes: Sequence[Write]) -> bool:
        if not self._janitor and time.monotonic() > self._swept + 1:
            self._swept = time.monotonic()
            await self._call(Table.sweep, self._table)
        return await self._call(self._table.commit, writes)

    async def delete(self, keys: Sequence[str]) -> int:
        erased = 0
        for start in range(0, len(keys), 100):
            await asyncio.sleep(0.005 if start else 0)  # Workers get the lock in between.
            erased += await self._call(self._table.delete, keys[start : start + 100])
        if self._path:
            await asyncio.to_thread(self._empty_log, self._path)
        return erased

    async def scan(self, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        after = ""
        while rows := await self._call(lambda start: self._table.page(prefix, start), after):
            for row in rows:
                yield row
            after = rows[-1][0] + "\x01"

    async def ping(self) -> None:
        await self.commit(())  # This takes the write lock, which a read would not show to be stuck.

    async def aclose(self) -> None:
        if self._janitor:
            await asyncio.to_thread(self._janitor.stop)
        with self._lock:
            self._table.connection.close()

    async def _call(self, method: Callable[[A], R], argument: A) -> R:
        deadline, pause = None, 0.0
        while True:
            try:
                with self._lock:
                    return method(argument)
            except sqlite3.Error as error:
                deadline = deadline or time.monotonic() + self._bounds.timeout
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise StoreError(f"the SQLite store failed: {error}") from None
            await asyncio.sleep(pause * random.random())
            pause = min(2 * pause + 0.001, 0.01)

    def _empty_log(self, path: Path) -> None:
        """The write-ahead log still holds erased values."""
        deadline = time.monotonic() + 5 * self._bounds.timeout
        try:
            with closing(connect(path, wait=0.1)) as connection:
                while not checkpoint(connection, "TRUNCATE")[0]:
                    if time.monotonic() > deadline:
                        raise sqlite3.OperationalError("another program is reading the database")
                    time.sleep(0.02)
        except sqlite3.Error as error:
            raise StoreError(f"the states are erased, but their text is still in the log file: {error}") from None


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _open(path: Path | None, bounds: Bounds) -> Table:
    if path:
        create_private(path)
    table = Table(connect(path or ":memory:", wait=10), bounds)
    try:
        table.prepare()
        if path:
            keep_private(path)
            _use_log(table.connection)
        table.connection.execute("PRAGMA busy_timeout = 0")
    except BaseException:
        table.connection.close()
        raise
    return table


def _use_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this needs, and workers start together."""
    deadline = time.monotonic() + 10
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02 * random.random())
