"""Measures of the proxy. Each yields rows of (what, figure, target, detail)."""

import asyncio
import time
from statistics import median

import numpy as np

from benchmarks.speed.load import connect, latencies, request, run, throughput
from benchmarks.speed.peers import CHUNKS
from benchmarks.speed.rig import CORES, RULES, cpu_seconds, resident_megabytes

ROUNDS = 5
LONG_WORDS = 78_000  # About 100,000 tokens.


def added(rig, servers, make):
    """Each server's p50, p99 and mean, less the mock's own, in ms. They take turns, so drift falls on all alike."""
    times = {server: [] for server in (rig.mock, *servers)}
    for _ in range(ROUNDS):
        for server, found in times.items():
            found += run(latencies(server.url, make()))[10:]
    direct, *others = (np.array([*np.percentile(found, [50, 99]), np.mean(found)]) * 1000 for found in times.values())
    return [each - direct for each in others]


def rates(servers, make):
    """Each server's median throughput, after a round to warm up."""
    rounds = [[throughput(server.url, make(server)) for server in servers] for _ in range(ROUNDS + 1)]
    return np.median(rounds[1:], axis=0)


def against_litellm(rig, traffic):
    guard, litellm = servers = rig.guard(), rig.litellm()
    repeated = request(traffic.bodies(1)[0])
    kinds = {
        "new text": lambda count: [*map(request, traffic.bodies(count))],
        "cached": lambda count: [repeated] * count,
    }
    for kind, make in kinds.items():
        ours, theirs = added(rig, servers, lambda make=make: make(210))
        for name, mine, its in zip(("p50", "p99", "mean"), ours, theirs, strict=True):
            yield (
                f"Added latency, {name}, {kind} / LiteLLM's",
                mine / its,
                "≤ 0.25" * (name != "mean"),
                f"{mine:.2f} / {its:.2f} ms",
            )
        mine, its = rates(servers, lambda server, make=make: make(320 if server is litellm else 1600))
        yield f"Throughput, {kind} / LiteLLM's", mine / its, "≥ 4", f"{mine:.0f} / {its:.0f} a second"
    yield (
        "Resident memory after that load, MB",
        resident_megabytes(guard),
        "< 250",
        f"LiteLLM {resident_megabytes(litellm):.0f}",
    )


def against_bare_relay(rig, traffic):
    servers = rig.guard("--policy", RULES), rig.bare()
    for kind, name in (("32 conversations", lambda n: f"c{n % 32}"), ("each id new", lambda n: f"{time.time()}-{n}")):
        mine, its = rates(
            servers,
            lambda _, name=name: [request(body, conversation=name(n)) for n, body in enumerate(traffic.bodies(2000))],
        )
        yield f"Throughput, rules only, {kind} / bare relay's", mine / its, "≥ 0.5", f"{mine:.0f} / {its:.0f} a second"
    for path, field in (("/v1/chat/completions", "messages"), ("/v1/responses", "input")):
        stream = request({"model": "m", field: traffic.next_turn([]), "stream": True}, path)
        mine, its = np.median([[_cpu_per_chunk(server, stream) for server in servers] for _ in range(ROUNDS)], axis=0)
        yield f"CPU per streamed chunk, {path} / bare relay's", mine / its, "≤ 1.2", f"{mine:.1f} / {its:.1f} µs"


def _cpu_per_chunk(server, stream):
    before = cpu_seconds(server)
    run(latencies(server.url, [stream] * 4))
    return (cpu_seconds(server) - before) / (4 * CHUNKS) * 1e6


def long_histories(rig, traffic):
    guard = rig.guard()
    late, early = (added(rig, [guard], lambda n=n: [*map(request, traffic.bodies(110, n))])[0][0] for n in (199, 1))
    yield "Added latency, turn 200 / turn 2", late / early, "≤ 1.5", f"{late:.2f} / {early:.2f} ms"


def long_messages(rig, traffic):
    def long():
        return request({"model": "m", "messages": [{"role": "user", "content": traffic.document(LONG_WORDS)}]})

    async def time_long(data):
        return await (await connect(guard.url)).time(data)

    async def beside(data, short):
        connection, checking, times = await connect(guard.url), asyncio.create_task(time_long(data)), []
        while short and not checking.done():
            times.append(await connection.time(short.pop()))
        await checking
        return times

    guard = rig.guard(cores=CORES)
    seconds = median(run(time_long(long())) for _ in range(3))
    yield "A new 100,000-token message, seconds", seconds, "< 1", "two cores"
    usual = np.percentile(run(latencies(guard.url, [*map(request, traffic.bodies(1000))]))[10:], 99) * 1000
    times = [each for _ in range(ROUNDS) for each in run(beside(long(), [*map(request, traffic.bodies(500, 0))]))]
    during = np.percentile(times, 99) * 1000
    yield "Other users' p99 meanwhile / usual", during / usual, "≤ 2", f"{during:.2f} / {usual:.2f} ms"


def start_up(rig, traffic):
    def seconds():
        started = time.perf_counter()
        rig.guard()
        return time.perf_counter() - started

    yield "Start to ready, seconds", median(seconds() for _ in range(3)), "< 2", "one core, model pulled"
