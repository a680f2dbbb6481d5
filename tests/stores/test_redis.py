"""Redis with passwords and TLS, failing over, and out of memory."""

import asyncio
import signal
from contextlib import suppress
from functools import partial

import pytest
import trustme
from support.programs import Redis, deployed_redis, redis_cluster, redis_sentinel
from support.servers import free_port, wait_until

from watchman_guard.errors import StoreError, StoreFull
from watchman_guard.stores.base import Write

RED = Write("user:ann:t", None, b"red", 600, risky=True)


async def once_it_works(call):
    for _ in range(600):
        with suppress(StoreError):
            return await call()
        await asyncio.sleep(0.1)
    return await call()


async def test_a_load_and_a_commit_are_one_round_trip_each(opened):
    with Redis() as server:
        store = opened(f"{server.url}?timeout=30")
        await store.ping()
        before = server.admin.info("stats")["total_reads_processed"]
        await store.load([RED.key, "conversation:1:t"])
        await store.commit([RED, RED._replace(key="conversation:1:t")])
        assert server.admin.info("stats")["total_reads_processed"] - before == 2 + 1  # The last is this INFO.


async def test_passwords_are_used_and_never_quoted(opened):
    with Redis("--requirepass", "CANARY/?@:#", "--user", "guard", "on", ">CANARY2", "~*", "+@all", "-info") as server:
        for login in (":CANARY/?@:#", ":CANARY%2F%3F%40%3A%23", "guard:CANARY2"):
            await opened(f"redis://{login}@127.0.0.1:{server.port}?timeout=30").ping()
        for login in (":CANARY-wrong@", ""):
            with pytest.raises(StoreError, match="password") as caught:
                await opened(f"redis://{login}127.0.0.1:{server.port}?timeout=30").ping()
            assert "CANARY" not in str(caught.value)
    for url in ("redis://:CANARY@%s", "redis+cluster://:CANARY@%s", "redis+sentinel://%s/x?sentinel_password=CANARY"):
        with pytest.raises(StoreError) as caught:
            await opened(url % f"127.0.0.1:{server.port}").load(["k"])
        assert "CANARY" not in str(caught.value)


async def test_tls_checks_the_server_and_shows_a_certificate(opened, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "own.pem")
    with Redis("--tls-port", port, "--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", ca):
        url = f"rediss://127.0.0.1:{port}?timeout=30&ssl_certfile={own}&ssl_ca_certs={ca}"
        store = opened(url)
        assert await store.commit([RED])
        assert await store.load([RED.key]) == [b"red"]
        for untrusted in (url.rpartition("&")[0], url.replace("127.0.0.1", "localhost")):
            with pytest.raises(StoreError, match="certificate"):
                await opened(untrusted).ping()


async def test_a_restart_between_calls_goes_unnoticed(opened):
    with deployed_redis() as server:
        store = opened(f"{server.url}?timeout=30")
        await store.commit([RED])
        server.kill()
        server.start()
        wait_until(lambda: not server.admin.info("persistence")["loading"])
        assert await store.commit([RED._replace(expected=b"red", value=b"more")])


async def test_late_answers_reach_no_other_call(opened):
    with Redis() as server:
        store = opened(f"{server.url}?timeout=0.2")
        await once_it_works(lambda: store.commit([RED]))
        server.process.send_signal(signal.SIGSTOP)
        failures = await asyncio.gather(*[store.load(["absent"]) for _ in range(100)], return_exceptions=True)
        assert {str(failure) for failure in failures} == {"Redis did not answer within 0.2 s"}
        server.process.send_signal(signal.SIGCONT)
        for _ in range(40):
            assert await once_it_works(lambda: store.load([RED.key])) == [b"red"]


async def test_sentinel_finds_the_new_primary(opened):
    with redis_sentinel() as (sentinel, primary, replica):
        store = opened(f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/guard")
        await once_it_works(lambda: store.commit([RED]))
        wait_until(replica.admin.dbsize)
        wait_until(lambda: any(each["master-link-status"] == "ok" for each in sentinel.admin.sentinel_slaves("guard")))
        primary.kill()
        sentinel.admin.sentinel_failover("guard")
        await once_it_works(lambda: store.commit([RED._replace(expected=b"red", value=b"more")]))
        assert await once_it_works(lambda: store.load([RED.key])) == [b"more"]


async def test_a_cluster_spreads_one_callers_states_and_outlives_a_restart(opened):
    with redis_cluster() as nodes:
        with pytest.raises(StoreError, match=r"redis\+cluster://"):
            await opened(f"{nodes[0].url}?timeout=30").ping()
        store = opened(f"redis+cluster://127.0.0.1:{nodes[0].port}?timeout=10")
        keys = [f"user:{number}:t" for number in range(30)]
        assert await store.commit([RED._replace(key=key) for key in keys])
        assert all(node.admin.dbsize() for node in nodes)
        nodes[1].admin.save()
        nodes[1].kill()
        with pytest.raises(StoreError):
            await store.load(keys)
        nodes[1].start()
        assert await once_it_works(lambda: store.load(keys)) == [b"red"] * 30


async def test_a_cluster_fails_over_from_the_hung_node_that_the_url_names(opened):
    keys = [f"user:{number}:t" for number in range(20)]
    with redis_cluster(with_replica=True) as nodes:
        store = opened(f"redis+cluster://127.0.0.1:{nodes[0].port}")
        for key in keys:
            await once_it_works(partial(store.commit, [RED._replace(key=key)]))
        wait_until(lambda: nodes[-1].admin.dbsize() == nodes[0].admin.dbsize())
        nodes[0].process.send_signal(signal.SIGSTOP)
        nodes[-1].admin.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
        assert await once_it_works(lambda: store.load(keys)) == [b"red"] * 20


async def test_a_server_that_would_drop_states_or_take_no_writes_is_not_ready(opened):
    with Redis("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru") as server:
        store = opened(f"{server.url}?timeout=30")
        for call in (store.ping, lambda: store.commit([RED])):
            with pytest.raises(StoreError, match="noeviction"):
                await call()
        server.admin.config_set("maxmemory-policy", "noeviction")
        await store.ping()
        server.admin.replicaof("127.0.0.1", free_port())
        with pytest.raises(StoreError, match="read only"):
            await store.ping()


async def test_maxmemory_is_a_bound_like_max_states(opened):
    with Redis("--maxmemory", "10mb") as server:
        store = opened(f"{server.url}?timeout=30")
        await store.commit([RED])
        for number in range(700):
            assert await store.commit([Write(f"user:{number}:flood", None, bytes(16_000), 600)])
        with pytest.raises(StoreFull):
            for number in range(700):
                await store.commit([Write(f"conversation:{number}:flood", None, bytes(16_000), 600, risky=True)])
        assert await store.commit([RED._replace(expected=b"red", value=bytes(16_000)), RED._replace(key="user:new:t")])
        assert server.admin.info("memory")["used_memory"] < 10 * 2**20


async def test_erased_text_leaves_the_append_only_file(opened):
    def on_disk():
        with suppress(FileNotFoundError):
            return b"".join(file.read_bytes() for file in server.folder.glob("appendonlydir/*"))

    with deployed_redis("--rdbcompression", "no") as server:
        store = opened(f"{server.url}?timeout=30")
        await store.commit([RED._replace(value=b"CANARY"), Write("user:bob:t", None, b"KEPT", 600)])
        assert b"CANARY" in on_disk()
        await store.delete([RED.key])
        wait_until(lambda: (held := on_disk()) and b"CANARY" not in held and b"KEPT" in held)
