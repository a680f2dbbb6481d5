import uuid
from contextlib import ExitStack

import httpx
import pytest
from support.servers import serving
from support.standins import write_policy
from support.upstream import Upstream

from watchman_guard.proxy.app import Proxy
from watchman_guard.proxy.settings import Settings


@pytest.fixture(scope="session")
def model_server():
    app = Upstream()
    with serving(app, lifespan="off") as url:
        app.url = url + "/v1"
        yield app


@pytest.fixture
def upstream(model_server):
    model_server.reset()
    return model_server


@pytest.fixture(scope="session")
def proxies(model_server, tmp_path_factory):
    """The URL of a proxy with these changes to the smallest policy. Each is started once."""
    running = {}

    def start(**changes):
        if str(changes) not in running:
            folder = tmp_path_factory.mktemp("proxy")
            policy = write_policy(folder / "policy.yaml", **changes)
            settings = Settings(upstream=model_server.url, policy=policy, store=f"sqlite:///{folder}/state.db")
            running[str(changes)] = stack.enter_context(serving(Proxy(settings)))
        return running[str(changes)]

    with ExitStack() as stack:
        yield start


@pytest.fixture
def connect(proxies, upstream):
    """A client of such a proxy, with a key of its own, so that no two tests share a state."""

    def client(**changes):
        headers = {"authorization": f"Bearer {uuid.uuid4()}"}
        return stack.enter_context(httpx.Client(base_url=proxies(**changes), headers=headers, timeout=60, verify=False))

    with ExitStack() as stack:
        yield client


@pytest.fixture
def client(connect):
    return connect()
