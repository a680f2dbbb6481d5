"""The proxy: health and metrics routes, and the middleware around an upstream."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from watchman_guard.dialects.base import openai_error
from watchman_guard.errors import StoreError, UnguardedRoute, WatchmanError
from watchman_guard.integrations import litellm_api
from watchman_guard.proxy import metrics
from watchman_guard.proxy.asgi import route_path, send_error
from watchman_guard.proxy.bound import BoundCollector
from watchman_guard.proxy.logs import log_fault, log_to_stderr
from watchman_guard.proxy.middleware import WatchmanMiddleware
from watchman_guard.proxy.providers.config import load_upstreams
from watchman_guard.proxy.providers.router import Upstreams
from watchman_guard.proxy.relay import PREFIX, Relay
from watchman_guard.proxy.service import Service
from watchman_guard.proxy.settings import VARIABLE, Settings
from watchman_guard.proxy.standin import stand_in


class Proxy:
    def __init__(self, settings: Settings) -> None:
        self._upstream = _upstream(settings)
        own = [Route("/health/live", self._live), Route("/health/ready", self._ready), Route("/metrics", self._metrics)]
        self._own_routes = Router(own, default=_not_found, lifespan=self._lifespan)
        self._guard = WatchmanMiddleware(
            self._inside, settings.policy, store=settings.store, keys=settings.proxy_keys, record=settings.record
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == litellm_api.PATH:  # Its `api_base` is as often given without /v1 as with it.
            scope = {**scope, "path": PREFIX + litellm_api.PATH}
        try:
            await self._guard(scope, receive, send)
        except Exception as error:  # The server would log its message, which may quote a request.
            fault = WatchmanError(f"the proxy failed with {type(error).__name__}")
            metrics.ERRORS.labels(fault.code).inc()
            log_fault(error)
            with suppress(RuntimeError):  # An answer has begun, and the server will cut it off.
                await send_error(send, fault, openai_error(fault))

    def _inside(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        guarded = scope["type"] == "http" and route_path(scope).startswith(PREFIX + "/")
        return (self._upstream if guarded else self._own_routes)(scope, receive, send)

    async def _live(self, request: Request) -> Response:
        return JSONResponse({"status": "live"})

    async def _ready(self, request: Request) -> Response:
        try:
            await self._guard.service.store.ping()
        except StoreError as error:
            # Where the policy carries on without its store, taking the replica out of service would defeat it.
            status = 200 if self._guard.service.warden.tolerates_errors else 503
            return JSONResponse({"status": "store unavailable", "cause": str(error)}, status)
        return JSONResponse({"status": "ready"})

    async def _metrics(self, request: Request) -> Response:
        text = await asyncio.to_thread(metrics.exposition, BoundCollector(self._guard.service.warden.watchman))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @asynccontextmanager
    async def _lifespan(self, app: object) -> AsyncIterator[None]:
        yield
        if close := getattr(self._upstream, "aclose", None):
            await close()


def worker() -> Proxy:
    """The factory that each of `serve`'s workers calls."""
    log_to_stderr()
    proxy = Proxy(Settings.model_validate_json(os.environ[VARIABLE]))
    gc.freeze()  # What start-up made lives for ever, and scanning it would show in the slowest requests.
    gc.set_threshold(20_000)  # A request makes many short-lived objects, and almost no cycles.
    return proxy


def rehearse(settings: Settings) -> None:
    """Meet a wrong setting once, in the parent. Its workers would fail on it and be restarted for ever."""
    if settings.defender is None:
        _upstream(settings)
    asyncio.run(Service(settings.policy, settings.store, settings.record).aclose())


def _upstream(settings: Settings) -> ASGIApp:
    if settings.upstream is not None:
        return Relay(settings.upstream, settings.upstream_key or None, pass_key=not settings.proxy_keys)
    if settings.upstreams is not None:
        return Upstreams(load_upstreams(settings.upstreams, has_proxy_keys=bool(settings.proxy_keys)))
    if settings.defender is not None:
        from watchman_guard.proxy.defender import defender_app

        return defender_app(settings.defender)
    return stand_in


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": 1008})
    error = UnguardedRoute("there is no such route. The API is under /v1, so an OpenAI base URL ends with /v1")
    return await send_error(send, error, openai_error(error))
