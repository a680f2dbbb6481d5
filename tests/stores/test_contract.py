"""What every store does, against real servers."""

import asyncio
import random

import pytest

from watchman_guard.stores.base import Write

pytestmark = pytest.mark.parametrize(
    "url", ["memory", "sqlite", "redis", "valkey", "sentinel", "cluster"], indirect=True
)


@pytest.fixture
def store(opened, url):
    return opened(url)


async def test_values_come_back_in_the_order_asked(store):
    every_byte = bytes(range(256)) * 400
    await store.ping()
    assert await store.commit([Write("user:a:t", None, every_byte, 60), Write("user:b:t", None, b"", 60)])
    assert await store.load(["user:b:t", "user:c:t", "user:a:t"]) == [b"", None, every_byte]
    assert await store.load([]) == []
    assert await store.commit([])


@pytest.mark.parametrize(("held", "expected"), [(None, b"x"), (None, b""), (b"", None), (b"x", None), (b"x", b"y")])
async def test_a_commit_over_another_value_fails(store, held, expected):
    if held is not None:
        await store.commit([Write("k", None, held, 60)])
    assert not await store.commit([Write("k", expected, b"new", 60), Write("later", None, b"new", 60)])
    assert await store.load(["k", "later"]) == [held, None]


async def test_an_expired_value_is_absent(store):
    await store.commit([Write("gone", None, b"x", 0.05, risky=True), Write("renewed", None, b"x", 600)])
    await store.commit([Write("shortened", None, b"x", 600)])
    await store.commit([Write("shortened", b"x", b"y", 0.05)])
    await asyncio.sleep(0.1)
    assert await store.load(["gone", "renewed", "shortened"]) == [None, b"x", None]
    assert [key async for key, _ in store.scan()] == ["renewed"]
    assert await store.delete(["shortened"]) == 0
    assert not await store.commit([Write("gone", b"x", b"y", 60)])
    assert await store.commit([Write("gone", None, b"y", 60)])


async def test_scan_takes_a_prefix_literally_and_delete_counts(store):
    many = {f"user:{number}:t": b"%d" % number for number in range(1100)}
    for key, value in (many | {"us%_*[a]?\\:x:t": b"odd", "conversation:1:t": b"other"}).items():
        await store.commit([Write(key, None, value, 600)])
    assert sorted([pair async for pair in store.scan("user:")]) == sorted(many.items())
    assert [value async for _, value in store.scan("us%_*[a]?\\")] == [b"odd"]
    assert [key async for key, _ in store.scan("us*")] == []
    assert await store.delete([*list(many)[:250], "absent"]) == 250
    assert len([key async for key, _ in store.scan()]) == 852


async def test_racing_commits_lose_no_update(store, opened, url):
    stores = [store] if url.startswith("memory") else [store, opened(url), opened(url)]

    async def count_up(mine):
        for _ in range(5):
            done = False
            while not done:
                [held] = await mine.load(["counter"])
                await asyncio.sleep(0)
                done = await mine.commit([Write("counter", held, b"%d" % (int(held or 0) + 1), 600)])

    await asyncio.gather(*[count_up(stores[number % len(stores)]) for number in range(12)])
    assert await store.load(["counter"]) == [b"60"]


async def test_more_calls_at_once_than_connections(store):
    keys = [f"user:{number}:t" for number in range(300)]
    assert all(await asyncio.gather(*[store.commit([Write(key, None, key.encode(), 600)]) for key in keys]))
    assert await asyncio.gather(*[store.load([key]) for key in keys]) == [[key.encode()] for key in keys]


async def test_it_behaves_as_a_dictionary(store):
    chance, model = random.Random(1), {}
    keys = [f"user:{number}:{number % 3}" for number in range(8)]
    for _ in range(300):
        key, value = chance.choice(keys), chance.randbytes(chance.choice([1, 50, 5000, 9000]))
        expected = model.get(key) if chance.random() < 0.8 else chance.choice([None, b"stale"])
        if chance.random() < 0.05:
            assert await store.delete([key]) == (model.pop(key, None) is not None)
        elif await store.commit([Write(key, expected, value, 600, chance.random() < 0.5)]):
            assert expected == model.get(key)
            model[key] = value
        else:
            assert expected != model.get(key)
        assert await store.load(keys) == [model.get(each) for each in keys]
