"""The middleware around someone's own FastAPI app."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from support import upstream as shapes
from support.apis import CHAT, ask, verdict
from support.servers import serving, wait_until
from support.standins import WordClassifier, policy

from watchman_guard import Watchman, WatchmanMiddleware
from watchman_guard.guard.warden import Warden


def echoing_app():
    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def chat(request: Request):
        body = await request.json()
        whole, events = shapes.chat([body["messages"][-1]["content"][::-1], *[" word"] * 100])
        return StreamingResponse(iter(events), media_type="text/event-stream") if body.get("stream") else whole

    for path in ("/login", "/v1/feedback", "/v1/other"):
        app.post(path)(lambda: {"mine": True})
    return app


@pytest.fixture(scope="module")
def client():
    app = echoing_app()
    app.add_middleware(
        WatchmanMiddleware, policy=policy(check_answers=True), store="memory://", unguarded=["/v1/feedback"]
    )
    with serving(app) as url, httpx.Client(base_url=url, timeout=60) as opened:
        yield opened


@pytest.mark.parametrize("stream", [False, True])
def test_requests_and_answers_are_checked(client, stream):
    assert "olleH" in ask(client, CHAT, "Hello", stream=stream).text
    assert verdict(client, CHAT, "PINEAPPLE", stream=stream) == "refuse"
    assert "PINEAPPLE" not in ask(client, CHAT, "ELPPAENIP", stream=stream).text


def test_the_apps_other_routes_are_its_own(client):
    assert [client.post(path).status_code for path in ("/login", "/v1/feedback", "/v1/other")] == [200, 200, 404]


def test_a_slow_classifier_holds_up_nobody_else_and_its_failure_is_a_503():
    guard = WatchmanMiddleware(echoing_app(), policy(), store="memory://")
    classifier, waiting = WordClassifier("blue"), []
    read = classifier.read

    async def stalls(fragments):
        if fragments[0].text == "slow":
            waiting.append(asyncio.get_running_loop().create_future())
            await waiting[0]
        return await read(fragments)

    classifier.read = stalls
    guard.service.warden = Warden(Watchman(policy(), classifier), guard.service.store)
    with serving(guard) as url, httpx.Client(base_url=url, timeout=60) as client, ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, client, CHAT, "slow")
        wait_until(lambda: waiting)
        assert ask(client, CHAT, "quick", stream=True).text.endswith("[DONE]\n\n")
        assert not slow.done()
        waiting[0].get_loop().call_soon_threadsafe(waiting[0].set_exception, RuntimeError())
        assert (slow.result().status_code, slow.result().headers["x-watchman-decision"]) == (503, "error")
