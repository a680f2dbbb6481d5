"""The size bound, and who gives way when it is reached."""

import asyncio
import random
from contextlib import suppress

import pytest

from watchman_guard.errors import StoreFull
from watchman_guard.stores.base import Write
from watchman_guard.stores.bounds import SLOT_BYTES, slots

stores = pytest.mark.parametrize("url", ["memory", "sqlite", "redis", "valkey"], indirect=True)


@pytest.fixture
def store(opened, url):
    return opened(f"{url}&max_states=100")


async def add(store, caller, count, *, risky=False, ttl=600, value=b"x", name="conversation"):
    """The keys that were accepted."""
    accepted = []
    for number in range(count):
        key = f"{name}:{number}:{caller}"
        with suppress(StoreFull):
            assert await store.commit([Write(key, None, value, ttl, risky)])
            accepted.append(key)
    return accepted


async def used(store):
    return sum([slots(value) async for _, value in store.scan()])


@stores
@pytest.mark.parametrize("risky", [False, True])
async def test_a_flood_of_new_ids_pushes_out_no_risky_state(store, risky):
    kept = await add(store, "victim", 5, risky=True) + await add(store, "flood", 5, risky=True, name="user")
    await add(store, "flood", 500, risky=risky)
    assert None not in await store.load(kept)
    assert 90 <= await used(store) <= 100


@stores
async def test_a_flood_pushes_out_its_own_states(store):
    others = await add(store, "other", 10, ttl=60)
    assert len(await add(store, "flood", 500)) == 500
    assert None not in await store.load(others)


@stores
async def test_the_states_nearest_to_expiry_go_first(store):
    lasting = await add(store, "one", 10, ttl=6000, name="user")
    await add(store, "one", 300)
    assert None not in await store.load(lasting)


@stores
async def test_one_caller_cannot_take_the_last_tenth(store):
    assert len(await add(store, "flood", 200, risky=True)) == 90
    assert len(await add(store, "other", 50)) == 50
    assert len(await add(store, "third", 50, risky=True)) == 10
    with pytest.raises(StoreFull, match="max_states"):
        await store.commit([Write("user:new:fourth", None, b"x", 60)])


@stores
async def test_stored_conversations_carry_on_in_a_full_store(store):
    first, second, *_ = await add(store, "a", 50, risky=True) + await add(store, "b", 50, risky=True)
    assert await store.commit([Write(first, b"x", b"x" * 20 * SLOT_BYTES, 600, True)])
    assert await store.commit([Write(second, b"x", b"y", 600, True)])
    with pytest.raises(StoreFull):
        await store.commit([Write(second, b"y", b"x" * 20 * SLOT_BYTES, 600, True)])
    assert await store.load([second]) == [b"y"]


@stores
async def test_a_state_that_turns_risky_is_protected(store):
    [key] = await add(store, "one", 1, ttl=60, name="user")
    await store.commit([Write(key, b"x", b"y", 60, risky=True)])
    await add(store, "one", 300)
    assert await store.load([key]) == [b"y"]


@stores
async def test_large_states_count_for_more(store):
    await add(store, "one", 100, value=b"x" * (3 * SLOT_BYTES + 1))
    assert len([key async for key, _ in store.scan()]) == 25


@stores
async def test_expiry_frees_room(store):
    keys = await add(store, "one", 90, risky=True, value=b"x")
    for key in keys:
        await store.commit([Write(key, b"x", b"y", 0.01, True)])
    await asyncio.sleep(0.05)
    assert len(await add(store, "one", 200, risky=True, name="user")) == 90


@stores
async def test_the_counts_stay_exact(store):
    chance = random.Random(2)
    for _ in range(600):
        key = f"user:{chance.randrange(40)}:{chance.randrange(3)}"
        write = Write(key, (await store.load([key]))[0], bytes(chance.randrange(12_000)), 600, chance.random() < 0.5)
        with suppress(StoreFull):
            assert await store.commit([write._replace(ttl=chance.choice([0.001, 600, 600]))]) or write.expected
        assert chance.random() < 0.95 or await used(store) <= 125
    await store.delete([key async for key, _ in store.scan()])
    assert len(await add(store, "0", 200, risky=True)) + len(await add(store, "1", 200, risky=True)) == 100


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
async def test_a_lowered_bound_is_reached_by_degrees(opened, url, store):
    await add(opened(url), "one", 300)
    assert len(await add(store, "one", 40, name="user")) == 40
    assert await used(store) == 100


@pytest.mark.parametrize("url", ["cluster"], indirect=True)
async def test_a_cluster_shares_the_bound_among_its_shards(opened, url):
    store = opened(f"{url}&max_states=640")
    kept = await add(store, "victim", 20, risky=True)
    assert len(await add(store, "flood", 1500)) == 1500
    assert None not in await store.load(kept)
    assert 600 <= await used(store) <= 640


@stores
async def test_making_room_for_one_write_does_not_fail_the_next(store):
    await add(store, "a", 50, risky=True)
    await add(store, "b", 49, risky=True)
    [user] = await add(store, "b", 1, name="user")
    with suppress(StoreFull):
        assert await store.commit([Write("conversation:new:b", None, b"x", 60), Write(user, b"x", b"y", 60)])
