import asyncio

import aiohttp
import pytest
from support.apis import CHAT, user
from support.servers import proxy_process, serving
from support.upstream import Upstream


@pytest.fixture
def upstream():
    app = Upstream()
    with serving(app, lifespan="off") as app.url:
        yield app


@pytest.fixture
def proxy(upstream, smallest_policy):
    """Makes a proxy process, to be used with `with`."""

    def make(*arguments, policy=smallest_policy):
        return proxy_process("--upstream", f"{upstream.url}/v1", "--policy", policy, *arguments)

    return make


class Client:
    def __init__(self, session):
        self.session = session

    def post(self, proxy, text, by="conversation", name="1", **fields):
        headers = {f"x-watchman-{by}": str(name)}
        return self.session.post(proxy.url + CHAT.path, json=CHAT.body([user(text)], **fields), headers=headers)

    async def say(self, proxy, text, by="conversation", name="1"):
        """The proxy's decision, or "dropped" where it gave none."""
        try:
            async with self.post(proxy, text, by, name) as response:
                await response.read()
        except aiohttp.ClientError:
            return "dropped"
        decision = response.headers["x-watchman-decision"]
        assert response.status == (503 if decision == "error" else 200)
        return decision

    async def status(self, proxy, path):
        async with self.session.get(proxy.url + path) as response:
            return response.status

    async def settled(self, proxy, text, by="conversation", name="1"):
        """The decision that a client gets by trying again."""
        async with asyncio.timeout(120):
            while (decision := await self.say(proxy, text, by, name)) in ("error", "dropped"):
                await asyncio.sleep(0.1)
        return decision


@pytest.fixture
async def client():
    async with aiohttp.ClientSession() as session:
        yield Client(session)
