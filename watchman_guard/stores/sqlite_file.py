"""The SQLite store's file: opening it for its owner only, and the upkeep that requests should not wait for."""

import logging
import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from watchman_guard.errors import StoreError
from watchman_guard.stores.bounds import Bounds
from watchman_guard.stores.sqlite_table import SCHEMA, SWEEP_ROWS, Table

_LOG_PAGES = 16_000
_log = logging.getLogger(__name__)


def connect(path: Path | str, wait: float) -> sqlite3.Connection:
    """A connection that waits `wait` seconds for a lock, and leaves checkpoints to the janitor."""
    connection = sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    for pragma in ("synchronous = NORMAL", "secure_delete = ON", "wal_autocheckpoint = 0", "temp_store = MEMORY"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


def create_private(path: Path) -> None:
    """SQLite gives its -wal and -shm files the mode of the database, so that has to be right before it opens."""
    if path.is_dir():
        raise StoreError("it is a folder: name a file in it")
    if path.parent.is_file():
        raise StoreError(f"{path.parent} is a file, not a folder")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of a file drops the process's locks on it, so a file that exists is never opened here.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def keep_private(path: Path) -> None:
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with suppress(FileNotFoundError):
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)


def checkpoint(connection: sqlite3.Connection, mode: str) -> tuple[bool, int]:
    """Whether the checkpoint finished, and how many pages the write-ahead log holds."""
    busy, pages, _ = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
    return not busy, pages


class Janitor(threading.Thread):
    """Erases expired states, and moves the write-ahead log into the database, with a connection of its own."""

    def __init__(self, path: Path, bounds: Bounds, period: float = 1.0) -> None:
        super().__init__(name="watchman-store-janitor", daemon=True)
        self._table = Table(connect(path, wait=0.1), bounds)
        self._period = period
        self._stopping = threading.Event()
        self._pages = 0

    def run(self) -> None:
        with closing(self._table.connection):
            while not self._stopping.wait(self._period):
                try:
                    self._tidy()
                except sqlite3.Error as error:
                    _log.debug("upkeep of the store is put off: %s", error)

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def _tidy(self) -> None:
        for _ in range(10):
            if self._table.sweep() < SWEEP_ROWS // 4:
                break
        connection = self._table.connection
        _, pages = checkpoint(connection, "PASSIVE")
        if pages > 0 and pages == self._pages:
            checkpoint(connection, "TRUNCATE")  # All is quiet: leave no old values in the log.
        elif pages > _LOG_PAGES:
            self._restart_log(connection)
        self._pages = pages

    def _restart_log(self, connection: sqlite3.Connection) -> None:
        """Under steady writes a passive checkpoint never catches up, and the log would grow without end."""
        for _ in range(2):  # Writers wait for a restart, so leave it as little as possible to copy.
            checkpoint(connection, "PASSIVE")
        if checkpoint(connection, "RESTART")[0]:
            # The first write after a restart waits for the disk. Making it here spares a request that wait.
            connection.execute(f"PRAGMA user_version = {SCHEMA}")
