from contextlib import ExitStack

import pytest
from support.servers import serving
from support.standins import write_policy
from support.upstream import Upstream

from watchman_guard.proxy.app import Proxy
from watchman_guard.proxy.settings import Settings


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    """A model, and the URLs of two proxies in front of it, by whether they check answers."""
    model, urls = Upstream(), {}
    with ExitStack() as stack:
        upstream = stack.enter_context(serving(model, lifespan="off")) + "/v1"
        for checks in (False, True):
            policy = write_policy(tmp_path_factory.mktemp("clients") / "policy.yaml", check_answers=checks)
            urls[checks] = stack.enter_context(
                serving(Proxy(Settings(upstream=upstream, policy=policy, store="memory://")))
            )
        yield model, urls


@pytest.fixture
def model(deployment):
    deployment[0].reset()
    return deployment[0]


@pytest.fixture
def urls(deployment, model):
    return deployment[1]
