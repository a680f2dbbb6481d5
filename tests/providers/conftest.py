import os
from contextlib import ExitStack

import httpx
import pytest
import yaml
from support.providers import Providers, dummy_environment
from support.servers import proxy_process, serving


@pytest.fixture(scope="session")
def provider_server():
    app = Providers()
    with serving(app, lifespan="off") as app.url:
        yield app


@pytest.fixture
def provider(provider_server):
    provider_server.reset()
    return provider_server


@pytest.fixture(scope="session")
def translating(provider_server, smallest_policy, tmp_path_factory):
    """`serve --upstreams`, with every provider at the mock."""
    keyed = {"api_key_env": "TEST_PROVIDER_KEY"}
    upstreams = [
        {"models": "claude-*", "provider": "anthropic", **keyed},
        {"models": "nova", "provider": "bedrock", "model": "amazon.nova-pro-v1:0", "region": "us-east-1"},
        {"models": "us.*", "provider": "bedrock", "region": "us-east-1", **keyed},
        {"models": "gemini-*", "provider": "vertex", "project": "test", "region": "us-central1"},
        {"models": "on-vertex", "provider": "vertex", "project": "test", "region": "us-east5"},
        {"models": "llama*", "provider": "ollama"},
    ]
    upstreams[3] |= {"api_key_env": "TEST_SERVICE_ACCOUNT"}
    upstreams[4] |= {"api_key_env": "TEST_SERVICE_ACCOUNT", "model": "claude-sonnet-4-5@20250929"}
    path = tmp_path_factory.mktemp("upstreams") / "upstreams.yaml"
    path.write_text(yaml.safe_dump({"upstreams": [each | {"url": provider_server.url} for each in upstreams]}))
    arguments = ["--upstreams", path, "--policy", smallest_policy, "--proxy-key", "proxy-CANARY"]
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "VERTEX", "ANTHROPIC_"))]:
            patch.delenv(name)
        process = proxy_process(*arguments, env=dummy_environment(provider_server.url))
        patch.undo()
        yield stack.enter_context(process)


@pytest.fixture
def client(translating, provider):
    headers = {"authorization": "Bearer proxy-CANARY"}
    with httpx.Client(base_url=translating.url, headers=headers, timeout=120, verify=False) as client:
        yield client
