"""A load generator that costs less than any server it measures. Requests are built before the clock starts."""

import asyncio
import time
from urllib.parse import urlsplit

import httptools
import msgspec
import uvloop

CHAT = "/v1/chat/completions"
KEY = "sk-benchmark-0123456789abcdef0123456789"


def request(body, path=CHAT, conversation=None):
    data = msgspec.json.encode(body)
    lines = [f"POST {path} HTTP/1.1", "host: 127.0.0.1", f"authorization: Bearer {KEY}"]
    lines += ["content-type: application/json", f"content-length: {len(data)}"]
    lines += [f"x-watchman-conversation: {conversation}"] if conversation else []
    return "\r\n".join([*lines, "", ""]).encode() + data


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self._parser = transport, httptools.HttpResponseParser(self)
        self.refused = 0

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_header(self, name, value):
        self.refused += (name, value) == (b"x-watchman-decision", b"refuse")

    def on_message_complete(self):
        self._done.set_result(self._parser.get_status_code())

    async def time(self, data):
        """Seconds from the first byte sent to the last received."""
        self._done = asyncio.get_running_loop().create_future()
        started = time.perf_counter()
        self.transport.write(data)
        if (status := await self._done) != 200:
            raise RuntimeError(f"the server answered {status}")
        return time.perf_counter() - started


async def connect(url):
    _, connection = await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", urlsplit(url).port)
    return connection


def run(work):
    return uvloop.run(asyncio.wait_for(work, 300))


async def latencies(url, requests, connections=1):
    """The time of each request. A refusal skips the upstream, so a run with many would flatter the guard."""
    waiting, times = iter(requests), []

    async def send():
        connection = await connect(url)
        times.extend([await connection.time(data) for data in waiting])
        connection.transport.close()
        return connection.refused

    refused = sum(await asyncio.gather(*(send() for _ in range(connections))))
    if refused > 0.05 * len(times):
        raise RuntimeError(f"{refused} of {len(times)} requests were refused")
    return times


def throughput(url, requests):
    started = time.perf_counter()
    run(latencies(url, requests, connections=32))
    return len(requests) / (time.perf_counter() - started)
