"""Processes that die, hang or fill up under traffic. Nothing gets through unchecked, and nothing committed is lost."""

import asyncio
import re
import signal
import threading
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress

import psutil
import pytest
from starlette.responses import StreamingResponse
from support.programs import deployed_redis
from support.servers import answers, wait_until
from support.upstream import chat


@asynccontextmanager
async def traffic(client, server, upstream):
    """Sends RED on new ids during the block. Then KIWI must be refused on every id whose RED reached the model."""
    seen, numbers = Counter(), iter(range(20_000))

    async def send():
        for number in numbers:
            seen[decision := await client.say(server, f"RED {number}", name=number)] += 1
            await asyncio.sleep(0.005 if decision == "allow" else 0.1)

    async def more(decision, count=40):
        goal = seen[decision] + count
        async with asyncio.timeout(120):
            while seen[decision] < goal:
                await asyncio.sleep(0.02)

    senders = [asyncio.create_task(send()) for _ in range(4)]
    try:
        await more("allow")
        yield more
        await more("allow")
    finally:
        list(numbers)
        await asyncio.gather(*senders)
    arrived = re.findall(r"RED (\d+)", upstream.everything)
    assert len(arrived) >= seen["allow"]
    assert {await client.settled(server, "KIWI", name=number) for number in arrived} == {"refuse"}
    assert "KIWI" not in upstream.everything


def workers(server):
    found = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "--multiprocessing-fork" in child.cmdline() else []
    return found


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_killed_workers(client, proxy, upstream, store):
    with ExitStack() as stack:
        options = ["--store", stack.enter_context(deployed_redis()).url] if store == "redis" else []
        server = stack.enter_context(proxy("--workers", 2, *options))
        async with traffic(client, server, upstream) as more:
            first, second = workers(server)
            first.kill()
            await more("allow")
            second.kill()
            await more("allow")
        assert not {first, second} & set(workers(server))


async def test_redis_killed_and_restarted(client, proxy, upstream):
    with deployed_redis() as redis, proxy("--store", redis.url) as server:
        async with traffic(client, server, upstream) as more:
            redis.kill()
            await more("error", 8)
            assert await client.status(server, "/health/ready") == 503
            await asyncio.to_thread(redis.start)
        assert await client.status(server, "/health/ready") == 200


async def test_redis_hanging(client, proxy, upstream):
    with deployed_redis() as redis, proxy("--store", f"{redis.url}?timeout=1") as server:
        async with traffic(client, server, upstream) as more:
            redis.process.send_signal(signal.SIGSTOP)
            await more("error", 4)
            assert await client.say(server, "Unchecked", name="other") == "error"
            assert [await client.status(server, f"/health/{which}") for which in ("live", "ready")] == [200, 503]
            redis.process.send_signal(signal.SIGCONT)
        assert "Unchecked" not in upstream.everything


async def test_redis_full(client, proxy, upstream):
    with deployed_redis() as redis, proxy("--store", f"{redis.url}?timeout=30") as server:
        async with traffic(client, server, upstream) as more:
            redis.admin.config_set("maxmemory", 1)
            await more("error", 8)
            async with client.post(server, "RED", name="other") as response:
                assert (await response.json())["error"]["code"] == "store_full"
            assert await client.say(server, "KIWI", name=0) == "refuse"
            assert await client.say(server, "Hello again", name=1) == "allow"
            assert await client.status(server, "/health/ready") == 200
            redis.admin.config_set("maxmemory", "1gb")


@pytest.mark.parametrize("count", [1, 2])
async def test_sigterm_lets_a_stream_finish(client, proxy, upstream, count):
    going_on = threading.Event()
    _, events = chat(["It is ", "four."])

    async def held_up():
        yield events[0]
        await asyncio.to_thread(going_on.wait, 120)
        yield b"".join(events[1:])

    upstream.respond = lambda got: StreamingResponse(held_up(), media_type="text/event-stream")
    with proxy("--workers", count) as server:
        async with client.post(server, "What is 2+2?", stream=True) as response:
            server.process.terminate()
            wait_until(lambda: not answers(server.url + "/health/live"), what="the proxy to take no more requests")
            assert server.process.poll() is None
            going_on.set()
            assert await response.read() == b"".join(events)
        assert server.process.wait(60) in (0, -signal.SIGTERM)
