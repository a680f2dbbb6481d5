"""The guard around any ASGI app that speaks OpenAI's or Anthropic's API."""

from collections.abc import Collection
from pathlib import Path

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from watchman_guard.errors import Unauthorized, UnguardedRoute, WatchmanError
from watchman_guard.integrations import litellm_api
from watchman_guard.proxy import checks, metrics
from watchman_guard.proxy.asgi import route_path, send_error
from watchman_guard.proxy.handlers import Call
from watchman_guard.proxy.identity import credential
from watchman_guard.proxy.logs import log_error
from watchman_guard.proxy.routes import Route, find_route
from watchman_guard.proxy.service import PolicySource, Service
from watchman_guard.stores.record import hashed


class WatchmanMiddleware:
    """Guards the routes under `prefix`, and leaves the app's other routes alone.

    Under the prefix, a route that the guard does not know is refused, unless its path is in `unguarded`. With `keys`,
    callers need one of them. `record` names a file to which conversations are written, text included.
    """

    def __init__(
        self,
        app: ASGIApp,
        policy: PolicySource = None,
        *,
        store: str | None = None,
        prefix: str = "/v1",
        unguarded: Collection[str] = (),
        keys: Collection[str] = (),
        record: Path | None = None,
    ) -> None:
        self.app = app
        self.service = Service(policy, store, record)
        self._prefix = prefix.rstrip("/")
        self._unguarded = {path.rstrip("/") for path in unguarded}
        self._keys = {hashed(key) for key in keys}  # Comparing hashes tells a guesser nothing by its timing.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.service.start()
        if scope["type"] == "lifespan":
            return await self._lifespan(scope, receive, send)
        path = route_path(scope)
        if not path.startswith(self._prefix + "/") or path in self._unguarded:
            return await self.app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        route = find_route(scope["method"], path.removeprefix(self._prefix))
        try:
            await self._handle(route, Call(self.service, self.app, scope, receive, send))
        except ClientDisconnect:
            pass
        except WatchmanError as error:
            metrics.ERRORS.labels(error.code).inc()
            log_error(error)
            await send_error(send, error, route.dialect.error(error))

    async def _handle(self, route: Route, call: Call) -> None:
        if self._keys and hashed(credential(call.headers)) not in self._keys:
            raise Unauthorized("this proxy needs one of its own keys, sent as the API key")
        match route.treatment:
            case "guard":
                await call.guard(route.dialect)
            case "check":
                await call.give_verdict(checks, route.dialect)
            case "guardrail":
                await call.give_verdict(litellm_api, route.dialect)
            case "retrieve":
                await call.retrieve(str(route.response_id))
            case "create conversation":
                await call.create_conversation()
            case "read items" if self.service.warden.policy.check_answers:
                raise UnguardedRoute(
                    "stored items are not relayed while answers are checked: one may be a withheld one"
                )
            case "relay" | "read items":
                await call.relay()
            case _:
                raise UnguardedRoute("this route is not guarded, so it is not relayed: it could carry a prompt")

    async def _lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def closing_first(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown"):
                await self.service.aclose()
            await send(message)

        await self.app(scope, receive, closing_first)
