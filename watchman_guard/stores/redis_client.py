"""From a Redis URL to a client for one server, a Sentinel service or a Cluster."""

import re
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from watchman_guard.errors import ConfigError

CONNECTIONS = 32
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
OPTIONS = ("prefix", "sentinel_username", "sentinel_password", *_TLS_FILES)


class Connected(NamedTuple):
    client: Redis | RedisCluster
    closer: AsyncExitStack
    secrets: list[str]
    """What no message may quote."""


def connect(scheme: re.Match[str], login: str, place: str, options: dict[str, str], timeout: float) -> Connected:
    """`login` is the URL's `user:password`, and `place` its `host:port,host:port/path`. Nothing is contacted yet."""
    username, _, password = map(unquote, login.partition(":") if ":" in login else ("", "", login))
    hosts, *path = place.rstrip("/").split("/")
    nodes = [_node(host, 26379 if scheme["mode"] == "sentinel" else 6379) for host in hosts.split(",")]
    # One more try mends a connection that a restart has closed. A commit that is sent twice fails its comparison.
    common: dict[str, Any] = _tls(bool(scheme["tls"]), options) | {"protocol": 2, "retry": Retry(NoBackoff(), 1)}
    # The store's deadline covers reads. A node that is down must leave time to try the next.
    settings: dict[str, Any] = common | {"socket_timeout": None, "socket_connect_timeout": timeout / 2}
    settings |= {"username": username or None, "password": password or None, "max_connections": CONNECTIONS}
    closer = AsyncExitStack()
    client: Redis | RedisCluster
    if scheme["mode"] == "sentinel":
        if not path:
            raise ConfigError("a Sentinel URL must name the service: redis+sentinel://HOST:PORT,HOST:PORT/SERVICE")
        watchers = common | {name: options.get(f"sentinel_{name}") for name in ("username", "password")}
        watchers |= {
            "socket_timeout": timeout / 4,
            "socket_connect_timeout": timeout / 4,
            "retry": Retry(NoBackoff(), 0),
        }
        sentinel = Sentinel(nodes, sentinel_kwargs=watchers)
        for watcher in sentinel.sentinels:
            closer.push_async_callback(watcher.aclose)
        client = sentinel.master_for(unquote(path[0]), db=_database(path[1:]), **settings)
    elif scheme["mode"] == "cluster":
        if _database(path):
            raise ConfigError("a Redis Cluster has only database 0: take the number out of the store's URL")
        # The client looks for a new primary only after a timeout of its own, and may ask the hung node first.
        settings |= {"socket_timeout": timeout / 4, "socket_connect_timeout": timeout / 4}
        # The URL's names are kept, to find a cluster whose nodes have all changed address.
        settings |= {"dynamic_startup_nodes": False, "require_full_coverage": False}
        client = RedisCluster(startup_nodes=[ClusterNode(*node) for node in nodes], **settings)
    elif len(nodes) == 1:
        client = Redis(host=nodes[0][0], port=nodes[0][1], db=_database(path), **settings)
    else:
        raise ConfigError("the store's URL has several hosts, so it must start with redis+cluster or redis+sentinel")
    closer.push_async_callback(client.aclose)
    return Connected(client, closer, [secret for secret in (password, options.get("sentinel_password")) if secret])


def _node(host: str, default_port: int) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname or "localhost", parts.port or default_port
    except ValueError:
        raise ConfigError("the store's URL needs HOST:PORT, with a port from 1 to 65535") from None


def _database(path: list[str]) -> int:
    if len(path) > 1 or not re.fullmatch(r"[0-9]{0,5}", "".join(path)):
        raise ConfigError("the store's URL must end with a database number, or with none: redis://HOST:PORT/0")
    return int("".join(path) or 0)


def _tls(wanted: bool, options: dict[str, str]) -> dict[str, Any]:
    files = {name: options[name] for name in _TLS_FILES if name in options}
    for name, file in files.items():
        if not wanted:
            raise ConfigError(f"the store's URL has {name} but no TLS: start it with rediss, with two s")
        if not Path(file).is_file():
            raise ConfigError(f"{name} in the store's URL is not a file")
    return {"ssl": True, "ssl_cert_reqs": "required", "ssl_check_hostname": True, **files} if wanted else {}
