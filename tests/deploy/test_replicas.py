"""Pieces sent at the same moment to different processes."""

import asyncio
import random
import re
from collections import Counter
from contextlib import ExitStack

import pytest
from support.programs import deployed_redis, redis_cluster


async def race(client, upstream, replicas, by, pairs):
    """Send each pair's words together, to two different replicas, and check that exactly one got through."""
    chance, numbers = random.Random(0), iter(range(pairs))

    async def send_pairs():
        for number in numbers:
            sides = zip(chance.sample(replicas, 2), chance.sample(["RED", "KIWI"], 2), strict=True)
            said = await asyncio.gather(*[client.say(to, f"{word} {number}", by, number) for to, word in sides])
            assert sorted(said) == ["allow", "refuse"]

    await asyncio.gather(*[send_pairs() for _ in range(16)])
    arrived = re.findall(r"(RED|KIWI) (\d+)", upstream.everything)
    assert Counter(int(number) for _, number in arrived) == Counter(range(pairs))
    assert {word for word, _ in arrived} == {"RED", "KIWI"}


@pytest.mark.parametrize("by", ["conversation", "user"])
async def test_ten_thousand_pairs_across_three_replicas(client, proxy, upstream, by):
    with deployed_redis() as redis, ExitStack() as stack:
        replicas = [stack.enter_context(proxy("--store", f"{redis.url}?timeout=30")) for _ in range(3)]
        await race(client, upstream, replicas, by, 10_000)
        # Each request loads once, and once more for each race that it loses. With no such race, nothing was tested.
        assert redis.admin.info("commandstats")["cmdstat_mget"]["calls"] > 20_000


async def test_pairs_across_replicas_on_a_cluster(client, proxy, upstream):
    with redis_cluster() as nodes:
        url = f"redis+cluster://127.0.0.1:{nodes[0].port}?timeout=30"
        with proxy("--store", url) as first, proxy("--store", url) as second:
            await race(client, upstream, [first, second], "user", 500)


async def test_pairs_across_processes_on_one_sqlite_file(client, proxy, upstream, tmp_path):
    url = f"sqlite://{tmp_path}/state.db?timeout=30"
    with proxy("--store", url) as first, proxy("--store", url) as second:
        await race(client, upstream, [first, second], "conversation", 2000)
