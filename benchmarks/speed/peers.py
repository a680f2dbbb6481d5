"""The mock model, and the bare relay that is the floor for any Python proxy."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager

import aiohttp
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from support.upstream import APIS

CHUNKS = 500
_WHOLE = {path: json.dumps(api(["It is four."])[0]).encode() for path, api in APIS.items()}
_EVENTS = {path: api([f"word{number} " for number in range(CHUNKS)])[1] for path, api in APIS.items()}


async def mock(scope, receive, send):
    """Answers at once. A stream is paced, as a model's is, so that a proxy handles each chunk by itself."""
    body, more = b"", True
    while more:
        message = await receive()
        body, more = (body + message.get("body", b""))[-64:], message.get("more_body")
    if b'"stream":true' not in body:
        return await Response(_WHOLE.get(scope["path"], b"{}"), media_type="application/json")(scope, receive, send)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    for event in _EVENTS[scope["path"]]:
        await send({"type": "http.response.body", "body": event, "more_body": True})
        time.sleep(0.0002)  # The event loop cannot sleep for less than a millisecond.
        await asyncio.sleep(0)
    return await send({"type": "http.response.body"})


@asynccontextmanager
async def _lifespan(app):
    async with aiohttp.ClientSession(os.environ["MOCK_URL"]) as app.state.session:
        yield


async def _relay(request):
    headers = {name: value for name, value in request.headers.items() if name in ("content-type", "authorization")}
    answer = await bare.state.session.request(
        request.method, request.url.path, data=await request.body(), headers=headers
    )
    if answer.content_type == "text/event-stream":
        return StreamingResponse(answer.content.iter_any(), answer.status, media_type=answer.content_type)
    return Response(await answer.read(), answer.status, media_type=answer.content_type)


bare = Starlette(routes=[Route("/{path:path}", _relay, methods=["GET", "POST"])], lifespan=_lifespan)
