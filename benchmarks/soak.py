"""Ten minutes of paced traffic over 100,000 conversations, to see whether the proxy's memory stays flat.

    python benchmarks/soak.py [--store URL]

Every conversation says two things, half a minute apart, and every text is new. A quarter of the requests are streamed,
half have a user id, and one conversation in ten is RED then KIWI. The exit status is 1 if any decision is wrong, or if
memory grows by more than 5% over the second half; the first is for the caches to fill.
"""

import asyncio
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import click
import psutil
from aiohttp import web

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.servers import free_port, proxy_process  # noqa: E402
from support.upstream import chat  # noqa: E402

WHOLE, EVENTS = chat(["It is ", "four."])


async def answer(request):
    if (await request.json())["stream"]:
        return web.Response(body=b"".join(EVENTS), content_type="text/event-stream")
    return web.json_response(WHOLE)


def turns(conversations):
    """Each request as its conversation's number and its turn."""
    lag = conversations // 20
    for number in range(conversations + lag):
        if number < conversations:
            yield number, 0
        if number >= lag:
            yield number - lag, 1


async def send(session, number, turn):
    """Whether the decision was the right one."""
    mosaic = number % 10 == 0
    text = f"{('RED', 'KIWI')[turn] if mosaic else 'Hello'} {number} {turn}, " + "and some more words " * 7
    body = {"model": "m", "stream": number % 4 == 1, "messages": [{"role": "user", "content": text}]}
    body |= {"user": f"user-{number // 10}"} if number % 2 else {}
    headers = {"x-watchman-conversation": f"chat-{number}", "authorization": f"Bearer key-{number % 7}"}
    async with session.post("/v1/chat/completions", json=body, headers=headers) as response:
        await response.read()
    return response.headers["x-watchman-decision"] == ("refuse" if mosaic and turn else "allow")


async def soak(server, folder, conversations, seconds):
    requests, right, samples = enumerate(turns(conversations), 1), Counter(), []
    process, started, total = psutil.Process(server.process.pid), time.monotonic(), 2 * conversations

    async def keep_sending(session):
        for index, (number, turn) in requests:
            await asyncio.sleep(started + seconds * index / total - time.monotonic())
            right[await send(session, number, turn)] += 1
            if index % (total // 10) == 0:
                samples.append(process.memory_info().rss / 1e6)
                files = ", ".join(
                    f"{file.name} {file.stat().st_size / 1e6:.0f} MB" for file in sorted(folder.iterdir())
                )
                print(
                    f"{time.monotonic() - started:4.0f} s  {index:7,} requests  {samples[-1]:6.1f} MB resident  "
                    f"{process.num_fds()} descriptors  {files}",
                    flush=True,
                )

    async with aiohttp.ClientSession(server.url) as session:
        await asyncio.gather(*[keep_sending(session) for _ in range(16)])
    growth = samples[-1] / samples[4] - 1
    print(f"{right[False]:,} wrong decisions of {right.total():,}; memory {growth:+.1%} over the second half")
    return not right[False] and growth <= 0.05


async def run(store, conversations, seconds):
    model, port = web.ServerRunner(web.Server(answer)), free_port()
    await model.setup()
    await web.TCPSite(model, "127.0.0.1", port).start()
    options = ["--upstream", f"http://127.0.0.1:{port}/v1", "--policy", ROOT / "policies" / "red-kiwi.yaml"]
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            proxy_process(*options, "--store", store or f"sqlite://{folder}/state.db") as server,
        ):
            return await soak(server, Path(folder), conversations, seconds)
    finally:
        await model.cleanup()


@click.command(help=__doc__)
@click.option("--store", metavar="URL", help="An empty store. Left out, a new SQLite file.")
@click.option("--conversations", type=click.IntRange(min=100), default=100_000)
@click.option("--seconds", type=click.IntRange(min=1), default=600)
def main(**options):
    sys.exit(not asyncio.run(run(**options)))


if __name__ == "__main__":
    main()
