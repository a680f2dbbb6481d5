"""The store that replicas share: Redis or Valkey, alone, behind Sentinel or as a Cluster."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha1
from importlib.resources import files
from typing import Any
from zlib import crc32

from redis.asyncio import RedisCluster
from redis.exceptions import (
    AuthenticationError,
    NoScriptError,
    OutOfMemoryError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from watchman_guard.errors import StoreError, StoreFull
from watchman_guard.stores.base import Write
from watchman_guard.stores.bounds import Bounds, full
from watchman_guard.stores.redis_client import CONNECTIONS, Connected

SHARDS = 64
"""Part of every key's name. On a Cluster, each shard keeps its own counts beside its keys."""

_ERASE = -math.inf
_SCRIPT = files(__package__).joinpath("commit.lua").read_bytes()
_SHA = sha1(_SCRIPT, usedforsecurity=False).hexdigest()


class RedisStore:
    def __init__(self, connected: Connected, bounds: Bounds, prefix: str) -> None:
        self._client: Any = connected.client
        self._connected = connected
        self._timeout = bounds.timeout
        self._prefix = prefix
        self._clustered = isinstance(connected.client, RedisCluster)
        self._limit = math.ceil(bounds.max_states / SHARDS) if self._clustered else bounds.max_states
        self._turns = asyncio.Semaphore(CONNECTIONS)
        self._pings = 0

    async def load(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        names = [self._name(key) for key in keys]
        if self._clustered:
            return list(await asyncio.gather(*[self._call(self._client.get, name) for name in names]))
        return list(await self._call(self._client.mget, names))

    async def commit(self, writes: Sequence[Write]) -> bool:
        for together in [[write] for write in writes] if self._clustered or not writes else [writes]:
            outcome = await self._call(self._evaluate, _shard(together[0].key), together)
            if outcome < 0:
                raise full()
            if not outcome:
                return False
        return True

    async def delete(self, keys: Sequence[str]) -> int:
        erased = 0
        for start in range(0, len(keys), 100):
            some = keys[start : start + 100]
            erased += sum(value is not None for value in await self.load(some))
            await self.commit([Write(key, None, b"", _ERASE) for key in some])
        for server in await self._call(self._primaries) if erased else ():
            while not await self._call(self._start_rewrite, server):
                await asyncio.sleep(0.2)
        return erased

    async def scan(self, prefix: str = "") -> AsyncIterator[tuple[str, bytes]]:
        pattern = f"{_literal(self._prefix)}:{{[0-9][0-9]}}:{_literal(prefix)}*"
        seen: set[str] = set()  # SCAN may return a key twice.
        async for names in self._pages(pattern):
            keys = list({name.decode()[len(self._prefix) + len(":{00}:") :] for name in names} - seen)
            seen.update(keys)
            for key, value in zip(keys, await self.load(keys), strict=True):
                if value is not None:
                    yield key, value

    async def ping(self) -> None:
        self._pings += 1
        await self._call(self._evaluate, self._pings % SHARDS, ())

    async def aclose(self) -> None:
        await self._connected.closer.aclose()

    def _name(self, key: str) -> str:
        return f"{self._prefix}:{{{_shard(key):02}}}:{key}"

    async def _primaries(self) -> list[dict[str, Any]]:
        """The options that send a command to each server in turn."""
        if not self._clustered:
            return [{}]
        await self._client.initialize()
        return [{"target_nodes": node} for node in self._client.get_primaries()]

    async def _pages(self, pattern: str) -> AsyncIterator[list[bytes]]:
        for server in await self._call(self._primaries):
            cursor = None
            while cursor != 0:
                cursor, names = await self._call(partial(self._client.scan, cursor or 0, pattern, 1000, **server))
                cursor = cursor[server["target_nodes"].name] if server else cursor
                yield names

    async def _evaluate(self, shard: int, writes: Sequence[Write]) -> Any:
        index = f"{self._prefix}-index:{{{shard:02}}}" if self._clustered else f"{self._prefix}-index"
        keys = [f"{index}:plain", f"{index}:risky", f"{index}:counts", *[self._name(write.key) for write in writes]]
        arguments: list[bytes | int] = [self._limit]
        for _, expected, value, ttl, risky in writes:
            arguments += int(expected is not None), expected or b"", value, _milliseconds(ttl), int(risky)
        try:
            return await self._client.evalsha(_SHA, len(keys), *keys, *arguments)
        except NoScriptError:
            return await self._client.eval(_SCRIPT, len(keys), *keys, *arguments)

    async def _start_rewrite(self, server: dict[str, Any]) -> bool:
        """The append-only file holds erased values until it is rewritten. False while an earlier rewrite runs."""
        with suppress(ResponseError):  # Hosted servers do not let us ask.
            persistence = await self._client.info("persistence", **server)
            if persistence.get("aof_rewrite_in_progress"):
                return False
            if persistence.get("aof_enabled"):
                await self._client.bgrewriteaof(**server)
        return True

    async def _call(self, function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(self._timeout), self._turns:
                return await function(*arguments)
        except TimeoutError:
            raise StoreError(f"Redis did not answer within {self._timeout:g} s") from None
        except OutOfMemoryError:
            raise StoreFull("Redis is out of memory: raise its maxmemory") from None
        except (RedisError, RedisClusterException, OSError) as error:
            raise StoreError(self._explain(error)) from None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, AuthenticationError):
            return "Redis refused the user name or password in the store's URL"
        text = f"{type(error).__name__}: {error}"
        if "EVICTS" in text:
            return "Redis may drop states when it is full: set its maxmemory-policy to noeviction"
        if not self._clustered and text.startswith(("MovedError", "ClusterCrossSlotError")):
            return "Redis runs as a cluster: start the store's URL with redis+cluster://"
        for secret in self._connected.secrets:
            text = text.replace(secret, "***")
        # An error about a command may go on to quote its arguments, and those hold users' text.
        return f"Redis failed: {text.partition('with args')[0][:300]}"


def _shard(key: str) -> int:
    return crc32(key.encode()) % SHARDS


def _milliseconds(ttl: float) -> int:
    return 0 if ttl == _ERASE else max(1, math.ceil(min(ttl, 1e10) * 1000))


def _literal(text: str) -> str:
    return re.sub(r"([][*?\\])", r"\\\1", text)
