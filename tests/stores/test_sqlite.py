"""The SQLite store's files, locks and upkeep."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.servers import wait_until

from watchman_guard.errors import StoreError
from watchman_guard.stores.base import Write
from watchman_guard.stores.open import open_store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "state.db"


def on_disk(path):
    """Read by another process, as closing a file here would drop SQLite's locks on it."""
    return subprocess.run(["cat", *path.parent.iterdir()], capture_output=True, check=True).stdout


def modes(path):
    return {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}


async def test_the_files_are_the_owners_only(path, opened):
    umask = os.umask(0)
    try:
        await opened(f"sqlite://{path}").commit([Write("k", None, b"x", 60)])
    finally:
        os.umask(umask)
    private = dict.fromkeys(["state.db", "state.db-wal", "state.db-shm"], 0o600)
    assert (modes(path), path.parent.stat().st_mode & 0o777) == (private, 0o700)
    for file in path.parent.iterdir():
        file.chmod(0o664)
    opened(f"sqlite://{path}")
    assert modes(path) == private


async def test_erased_text_leaves_the_files_while_a_worker_has_them_open(path, opened):
    worker, operator = opened(f"sqlite://{path}?timeout=30"), opened(f"sqlite://{path}?timeout=30")
    held = None
    for size in (1, 2000, 30):
        await worker.commit([Write("k", held, held := b"CANARY" * size, 60), Write(f"other{size}", None, b"KEPT", 60)])
    assert b"CANARY" in on_disk(path)
    await operator.delete(["k"])
    assert b"CANARY" not in on_disk(path)
    assert await worker.load(["k", "other1"]) == [None, b"KEPT"]


async def test_expired_text_leaves_the_files_by_itself(path, opened):
    await opened(f"sqlite://{path}").commit([Write("k", None, b"CANARY" * 2000, 0.01), Write("j", None, b"KEPT", 600)])
    wait_until(lambda: b"CANARY" not in on_disk(path))
    assert b"KEPT" in on_disk(path)


async def test_a_held_lock_stalls_neither_the_loop_nor_loads(path, opened):
    store, hasty = opened(f"sqlite://{path}?timeout=60"), opened(f"sqlite://{path}?timeout=0.05")
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = asyncio.create_task(store.commit([Write("k", None, b"x", 60)]))
        with pytest.raises(StoreError, match="locked"):
            await hasty.ping()
        assert await store.load(["k"]) == [None]
        assert not waiting.done()
    assert await waiting


async def test_a_full_disk_is_an_error_that_passes(path, opened):
    store = opened(f"sqlite://{path}")
    await store.commit([Write("k", None, b"x", 60)])
    store._table.connection.execute("PRAGMA max_page_count = 10")
    with pytest.raises(StoreError, match="full"):
        await store.commit([Write("k", b"x", bytes(100_000), 60)])
    store._table.connection.execute("PRAGMA max_page_count = 1000")
    assert await store.commit([Write("k", b"x", bytes(100_000), 60)])


COUNT_UP = """
import asyncio, os, sys
from watchman_guard.stores.base import Write
from watchman_guard.stores.open import open_store

async def main():
    print(flush=True), input()
    store, done = open_store(sys.argv[1]), 0
    while done < 300:
        [held] = await store.load(["counter"])
        done += await store.commit([Write("counter", held, b"%d" % (int(held or 0) + 1), 600)])
    os.kill(os.getpid(), 9)

asyncio.run(main())
"""


async def test_processes_that_start_together_race_and_are_killed_lose_nothing(path, opened):
    command = [sys.executable, "-c", COUNT_UP, url := f"sqlite://{path}?timeout=60"]
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        os.write(worker.stdin.fileno(), b"\n")
    assert [worker.communicate(timeout=120) and worker.returncode for worker in workers] == [-9] * 4
    assert await opened(url).load(["counter"]) == [b"1200"]


def test_another_programs_file_is_refused_and_left_alone(tmp_path):
    (text := tmp_path / "notes.txt").write_text("not a database\n" * 100)
    with closing(sqlite3.connect(database := tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for file, cause in ((text, "not a database"), (database, "another program")):
        before = file.read_bytes(), file.stat().st_mode
        with pytest.raises(StoreError, match=f"{file.name}.*{cause}"):
            open_store(f"sqlite://{file}")
        assert (file.read_bytes(), file.stat().st_mode) == before


@pytest.mark.parametrize(("name", "cause"), [("", "a folder"), ("file/state.db", "file")])
def test_a_path_that_cannot_be_a_file(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=f"cannot use {tmp_path}.*{cause}"):
        open_store(f"sqlite://{tmp_path}/{name}")
