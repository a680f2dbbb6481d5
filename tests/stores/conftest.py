from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from support.programs import Redis, redis_cluster, redis_sentinel

from watchman_guard.stores.open import open_store


@pytest.fixture(scope="session")
def redis_url():
    with Redis() as server:
        yield server.url


@pytest.fixture(scope="session")
def valkey_url():
    with Redis(name="valkey-server") as server:
        yield server.url.replace("redis", "valkey")


@pytest.fixture(scope="session")
def cluster_url():
    with redis_cluster() as nodes:
        yield f"redis+cluster://127.0.0.1:{nodes[0].port},127.0.0.1:{nodes[1].port}"


@pytest.fixture(scope="session")
def sentinel_url():
    with redis_sentinel() as (sentinel, _, _):
        yield f"redis+sentinel://127.0.0.1:{sentinel.port}/guard/1"


@pytest.fixture
def url(request, tmp_path):
    """The URL of an empty store of the kind that the test names, to which it can append `&option=value`."""
    if request.param in ("memory", "sqlite"):
        return {"memory": "memory://", "sqlite": f"sqlite://{tmp_path}/state.db"}[request.param] + "?timeout=30"
    return f"{request.getfixturevalue(f'{request.param}_url')}?timeout=30&prefix={uuid4().hex}"


@pytest.fixture
async def opened():
    """Opens stores, and closes them when the test ends."""
    async with AsyncExitStack() as stack:

        def opener(url):
            store = open_store(url)
            stack.push_async_callback(store.aclose)
            return store

        yield opener
