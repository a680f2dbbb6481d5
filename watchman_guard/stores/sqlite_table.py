"""The SQLite store's tables, and the statements that read and change them. Nothing here waits or is asynchronous."""

import random
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from watchman_guard.errors import StoreError
from watchman_guard.stores.base import Write
from watchman_guard.stores.bounds import SAMPLE, Bounds, caller, full, slots

SCHEMA = 1
APPLICATION_ID = 0x57474452  # "WGDR"
SWEEP_ROWS = 2000

# `expires` has no index, so the usual commit rewrites one page. `lot` puts evictable states in a random order to draw
# from. `usage` counts slots by caller, and for all callers together under ':', which no caller can be.
_TABLES = (
    """CREATE TABLE states (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, caller TEXT NOT NULL, lot INTEGER NOT NULL,
        risky INTEGER NOT NULL, slots INTEGER NOT NULL, expires REAL NOT NULL, value BLOB NOT NULL)""",
    "CREATE INDEX evictable ON states (lot) WHERE NOT risky",
    "CREATE TABLE usage (caller TEXT PRIMARY KEY, slots INTEGER NOT NULL, risky INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TRIGGER added AFTER INSERT ON states BEGIN
        INSERT INTO usage VALUES (new.caller, new.slots, new.slots * new.risky)
            ON CONFLICT DO UPDATE SET slots = slots + excluded.slots, risky = risky + excluded.risky;
        UPDATE usage SET slots = slots + new.slots WHERE caller = ':';
    END""",
    """CREATE TRIGGER removed AFTER DELETE ON states BEGIN
        UPDATE usage SET slots = slots - old.slots, risky = risky - old.slots * old.risky WHERE caller = old.caller;
        DELETE FROM usage WHERE caller = old.caller AND slots = 0;
        UPDATE usage SET slots = slots - old.slots WHERE caller = ':';
    END""",
    "INSERT INTO usage VALUES (':', 0, 0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA}",
)
_REPLACE = """UPDATE states SET value = ?, expires = ?
    WHERE key = ? AND value = ? AND expires > ? AND risky = ? AND slots = ?"""
_INSERT = "INSERT INTO states VALUES (NULL, ?, ?, random() & 0xFFFFFFFF, ?, ?, ?, ?)"
_DRAW = """SELECT (SELECT slots FROM usage WHERE usage.caller = states.caller), -expires, id
    FROM states WHERE NOT risky AND lot >= ? ORDER BY lot LIMIT ?"""


class Table:
    """One connection, for one thread at a time. A locked database raises sqlite3.OperationalError."""

    def __init__(self, connection: sqlite3.Connection, bounds: Bounds) -> None:
        self.connection = connection
        self._run = connection.cursor().execute
        self._bounds = bounds
        self._swept_to = 0

    def prepare(self) -> None:
        """Create the tables in an empty database, and refuse one that is not ours or is from a later release."""
        if self._is_empty():
            with self._transaction():
                for statement in _TABLES if self._is_empty() else ():
                    self._run(statement)
        if self._number("PRAGMA application_id") != APPLICATION_ID:
            raise StoreError("it is another program's database: name a new file")
        if (found := self._number("PRAGMA user_version")) != SCHEMA:
            raise StoreError(f"it has schema {found} and this release reads {SCHEMA}: upgrade the proxy")

    def load(self, keys: Sequence[str]) -> list[bytes | None]:
        now = time.time()
        query = "SELECT value FROM states WHERE key = ? AND expires > ?"
        return [row[0] if (row := self._run(query, (key, now)).fetchone()) else None for key in keys]

    def commit(self, writes: Sequence[Write]) -> bool:
        """All of the writes or none, so that it is safe to try again."""
        now = time.time()
        if len(writes) == 1 and self._replace(writes[0], now):
            return True
        with self._transaction():
            if self.load([write.key for write in writes]) != [write.expected for write in writes]:
                return False
            for write in writes:
                if not self._replace(write, now):
                    self._put(write, now)
        return True

    def delete(self, keys: Sequence[str]) -> int:
        now = time.time()
        with self._transaction():
            erased = [
                self._run("DELETE FROM states WHERE key = ? RETURNING expires", (key,)).fetchall() for key in keys
            ]
        return sum(expires > now for rows in erased for (expires,) in rows)

    def page(self, prefix: str, after: str) -> list[tuple[str, bytes]]:
        query = "SELECT key, value FROM states WHERE key >= ? AND key < ? AND expires > ? ORDER BY key LIMIT 500"
        return self._run(query, (max(prefix, after), prefix + "\U0010ffff", time.time())).fetchall()

    def sweep(self) -> int:
        """Erase what has expired among the next rows, and say how many that was. Calls go round the table."""
        query = "SELECT id, expires FROM states WHERE id > ? ORDER BY id LIMIT ?"
        rows, now = self._run(query, (self._swept_to, SWEEP_ROWS)).fetchall(), time.time()
        expired = [row for row, expires in rows if expires <= now]
        for start in range(0, len(expired), 100):
            some = expired[start : start + 100]
            self._run(f"DELETE FROM states WHERE expires <= ? AND id IN ({','.join('?' * len(some))})", (now, *some))
        self._swept_to = rows[-1][0] if len(rows) == SWEEP_ROWS else 0
        return len(expired)

    def _replace(self, write: Write, now: float) -> bool:
        """The usual case: a state changes, and takes the same room as before."""
        key, expected, value, ttl, risky = write
        return (
            expected is not None
            and self._run(_REPLACE, (value, now + ttl, key, expected, now, risky, slots(value))).rowcount == 1
        )

    def _put(self, write: Write, now: float) -> None:
        key, expected, value, ttl, risky = write
        self._run("DELETE FROM states WHERE key = ?", (key,))
        if expected is None or slots(value) > slots(expected):
            self._make_room(write)
        self._run(_INSERT, (key, caller(key), risky, slots(value), now + ttl, value))

    def _make_room(self, write: Write) -> None:
        if not self._fits(write) and not (self.sweep() and self._fits(write)):
            raise full()

    def _fits(self, write: Write) -> bool:
        bounds, size = self._bounds, slots(write.value)
        if (used := self._used()) + size <= bounds.share:
            return True
        held = self._number("SELECT total(risky) FROM usage WHERE caller = ?", caller(write.key))
        if write.expected is None and held >= bounds.share:
            return False
        # A store that is far over its bound, because that was lowered, shrinks a little with each write.
        before = used
        while used + size > max(bounds.max_states, before - 8) and self._evict():
            used = self._used()
        return used + size <= max(before, bounds.max_states if write.expected is None else bounds.ceiling)

    def _evict(self) -> bool:
        """Of a few states that are not risky, drop one of the caller who holds most: the one that expires first."""
        start = random.getrandbits(32)
        drawn = self._run(_DRAW, (start, SAMPLE)).fetchall()
        drawn += self._run(_DRAW, (0, SAMPLE - len(drawn))).fetchall()
        if drawn:
            self._run("DELETE FROM states WHERE id = ?", (max(drawn)[2],))
        return bool(drawn)

    def _used(self) -> int:
        return self._number("SELECT slots FROM usage WHERE caller = ':'")

    def _is_empty(self) -> bool:
        return not self._number("SELECT count(*) FROM sqlite_master")

    def _number(self, query: str, *parameters: str) -> int:
        return int(self._run(query, parameters).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._run("BEGIN IMMEDIATE")
        with self.connection:
            yield
