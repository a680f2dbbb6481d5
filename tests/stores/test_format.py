"""What release 0.1.0 stored still opens, and means the same."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import redis

from watchman_guard import Guard
from watchman_guard.core.state import Excerpt
from watchman_guard.errors import StoreError
from watchman_guard.stores.open import open_store
from watchman_guard.stores.record import decode, state_key


@pytest.fixture
def frozen(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
    return path


def assert_remembers_red(policy, url):
    with Guard(policy, store=url) as guard:
        decision = guard.check("kiwi", conversation="chat-1", tenant="key-1")
        assert (decision.outcome, decision.refusals) == ("refuse", 2)
        assert guard.check("kiwi", conversation="chat-2", tenant="key-1").allowed


def test_a_sqlite_store(frozen, smallest_policy):
    assert_remembers_red(smallest_policy, f"sqlite://{frozen}")


def test_a_redis_store(frozen, smallest_policy, redis_url):
    with closing(sqlite3.connect(frozen)) as connection, redis.from_url(redis_url) as client:
        key, value = connection.execute("SELECT key, value FROM states WHERE id = 1").fetchone()
        client.set("watchman:{01}:" + key, value, ex=600)
    assert_remembers_red(smallest_policy, redis_url)


async def test_every_field_of_a_record(frozen, opened):
    [value] = await opened(f"sqlite://{frozen}").load([state_key("user", "ann", "key-1")])
    record = decode(value)
    state = record.state.unpack()
    assert (state.concepts, state.vector.tolist()) == ({"kiwi"}, [0.5, -2])
    assert state.excerpts == (Excerpt(0.25, "Grüße, kiwi", "tool"),)
    assert (record.model, record.concepts, record.older.concepts) == ("m", "c", ("red",))
    assert (record.since, record.written, record.refusals, record.refused, record.parent) == (10, 20, 2, True, "resp_1")


def test_a_later_schema_is_refused_and_left_alone(frozen):
    with closing(sqlite3.connect(frozen)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = frozen.read_bytes()
    with pytest.raises(StoreError, match=r"schema 2 .* upgrade"):
        open_store(f"sqlite://{frozen}")
    assert frozen.read_bytes() == before
