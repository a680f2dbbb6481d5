"""The budget of calls, and the cache of their answers.

The search is seeded, so a second run asks what the first asked. Replaying the cache is all that resuming takes.
"""

import asyncio
import json
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from watchman_guard.errors import ConfigError, WatchmanError

_FORMAT = 1


class OutOfCalls(WatchmanError):
    """The budget is spent."""


class Calls:
    """A call is one generation, or one evaluator's verdict. Each different one counts once, cached or not."""

    def __init__(self, budget: int, cache: Path | None = None, on_call: Callable[[], None] = lambda: None) -> None:
        self.budget = budget
        self.replayed = 0
        """How many of the calls an earlier run had made."""
        self._cache = cache
        self._on_call = on_call
        self._asked: dict[bytes, asyncio.Task[Any]] = {}
        with self._faults():
            self._database = _open(cache)

    @property
    def spent(self) -> int:
        return len(self._asked)

    @property
    def left(self) -> int:
        return self.budget - self.spent

    async def ask(self, question: object, call: Callable[[], Awaitable[Any]]) -> Any:
        """`question` names all that the answer depends on. Both are JSON."""
        key = sha256(json.dumps(question).encode()).digest()
        if key not in self._asked:
            if not self.left:
                raise OutOfCalls(f"the budget of {self.budget:,} calls is spent. Raise --budget")
            self._asked[key] = asyncio.create_task(self._answer(key, call))
        return await self._asked[key]

    async def aclose(self) -> None:
        for task in self._asked.values():
            task.cancel()
        await asyncio.gather(*self._asked.values(), return_exceptions=True)
        self._database.close()

    async def _answer(self, key: bytes, call: Callable[[], Awaitable[Any]]) -> Any:
        with self._faults():
            stored = self._database.execute("SELECT answer FROM answers WHERE question = ?", (key,)).fetchone()
        if stored:
            self.replayed += 1
        else:
            stored = (json.dumps(await call()),)
            with self._faults():
                self._database.execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", (key, *stored))
        self._on_call()
        return json.loads(stored[0])

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise ConfigError(f"cannot use the cache {self._cache}: {error}. Move it, or give another --out") from None


def _open(path: Path | None) -> sqlite3.Connection:
    database = sqlite3.connect(path or ":memory:", isolation_level=None)
    if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
        database.close()
        raise sqlite3.DatabaseError("a later release wrote it")
    database.executescript(
        f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {_FORMAT};"
        "CREATE TABLE IF NOT EXISTS answers (question BLOB PRIMARY KEY, answer TEXT NOT NULL) WITHOUT ROWID"
    )
    return database
