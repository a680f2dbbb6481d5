import pytest
from support.guards import GuardService, remote_backends, watchman_of
from support.servers import serving


@pytest.fixture(scope="session")
def guard_server():
    service = GuardService()
    with serving(service, lifespan="off") as service.url:
        yield service


@pytest.fixture
def service(guard_server, monkeypatch):
    monkeypatch.setenv("GUARD_KEY", "test-CANARY1")
    guard_server.reset()
    yield guard_server
    guard_server.reset()


@pytest.fixture
def backends(service):
    return remote_backends(service.url)


@pytest.fixture
async def build():
    """Builds watchmen from `classifier` sections, and closes them afterwards."""
    built = []

    def build_one(classifier, **policy):
        built.append(watchman_of(classifier, **policy))
        return built[-1]

    yield build_one
    for watchman in built:
        await watchman.aclose()
