"""Every route, store, backend and command at its usual size and at ten times that. Linear growth gives 10.

These are means: a short turn is either cleared or encoded, so its median says little of its cost.
"""

import time
from statistics import fmean

from support.apis import ALL
from support.guards import GuardService, remote_backends
from support.programs import deployed_redis
from support.servers import serving

from benchmarks.speed.load import request
from benchmarks.speed.offline import command_seconds, write_conversations
from benchmarks.speed.proxy import added
from benchmarks.speed.rig import RULES
from watchman_guard import Guard, Policy


def _row(what, usual, large, unit="ms"):
    return f"{what}: ten times / usual", large / usual, "", f"{large:.2f} / {usual:.2f} {unit}"


def _milliseconds(call, inputs):
    def once(value):
        started = time.perf_counter()
        call(value)
        return (time.perf_counter() - started) * 1000

    return fmean(map(once, inputs))


def routes(rig, traffic):
    guard = rig.guard()

    def message(words):
        return [{"role": "user", "content": traffic.document(words)}]

    for path, body in [*((api.path, api.body) for api in ALL), ("/v1/check", ALL[0].body)]:
        makers = (
            lambda n=n, path=path, body=body: [request(body(message(n)), path) for _ in range(30)] for n in (30, 300)
        )
        yield _row(f"`{path}`, a message of 30 words", *(added(rig, [guard], make)[0][2] for make in makers))
    with Guard() as library:
        sizes = (_milliseconds(library.check, [message(n) for _ in range(100)]) for n in (30, 300))
        yield _row("`Guard.check`, a message of 30 words", *sizes)


def stores(rig, traffic):
    def with_live(guard, first, last):
        """The time of a check that adds a conversation, once the store holds `last` of them."""
        for name in range(first, last):
            guard.check("red kiwi", conversation=name)
        return _milliseconds(lambda name: guard.check("red kiwi", conversation=name), range(last, last + 500))

    redis = rig.enter_context(deployed_redis())
    for name, url in (("SQLite", f"sqlite:///{rig.folder}/states.db"), ("Redis", redis.url), ("Memory", "memory://")):
        with Guard(RULES, store=url) as guard:
            yield _row(f"{name} store, 2,000 live states", with_live(guard, 0, 2000), with_live(guard, 2500, 20_000))


def backends(rig, traffic):
    url = rig.enter_context(serving(GuardService(), lifespan="off"))
    for name, spec in remote_backends(url).items():
        spec = {key: value for key, value in spec.items() if key != "api_key_env"}
        if "litellm" not in name:
            with Guard(Policy.model_validate({"classifier": spec})) as guard:
                sizes = (_milliseconds(guard.check, [b["messages"] for b in traffic.bodies(15, n)]) for n in (10, 100))
                yield _row(f"`{name}` with an instant mock, a turn after 10", *sizes)


def commands(rig, traffic):
    files = [write_conversations(rig.folder / f"{count}.jsonl", traffic, count) for count in (100, 1000)]
    for name in ("check", "explain", "bench"):
        yield _row(f"`{name}`, 100 conversations", *(command_seconds(name, path) for path in files), "s")
