"""Small pieces of ASGI. The hot path uses these, and builds no request or response objects."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any

import msgspec
from starlette.types import Message, Receive, Scope, Send

from watchman_guard.dialects.base import Json
from watchman_guard.errors import CheckFailed, WatchmanError

Headers = list[tuple[bytes, bytes]]

JSON = b"application/json"
EVENT_STREAM = b"text/event-stream"
DECISION = b"x-watchman-decision"


def route_path(scope: Scope) -> str:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path.rstrip("/")


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    return dict(headers).get(name, b"")


def is_event_stream(headers: Headers) -> bool:
    return header(headers, b"content-type").lower().startswith(EVENT_STREAM)


def body_message(chunk: bytes = b"", *, more: bool = False) -> Message:
    return {"type": "http.response.body", "body": chunk, "more_body": more}


async def send_bytes(
    send: Send, body: bytes, content_type: bytes, status: int = 200, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    described = [(b"content-type", content_type), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": described})
    await send(body_message(body))


async def send_json(send: Send, value: Any, status: int = 200, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
    await send_bytes(send, msgspec.json.encode(value), JSON, status, headers)


async def send_error(send: Send, error: WatchmanError, shaped: Json) -> None:
    retry = [(b"retry-after", b"1")] if isinstance(error, CheckFailed) else []
    await send_json(send, shaped, error.status, [(DECISION, b"error"), *retry])


def replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives `body`, which has been read already, and then waits on the client."""
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def until_disconnect(work: Awaitable[None], receive: Receive) -> None:
    """Await `work`, and cancel it if the client goes away. The request's body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        leash.reschedule(0)

    try:
        async with asyncio.timeout(None) as leash:
            watcher = asyncio.create_task(watch())
            try:
                await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if not leash.expired():
            raise
