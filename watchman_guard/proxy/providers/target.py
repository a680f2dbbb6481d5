"""One upstream of the file, ready to be called."""

import msgspec
from starlette.types import Receive, Scope, Send

from watchman_guard.dialects.base import Json
from watchman_guard.errors import NotFound
from watchman_guard.proxy.asgi import replaying, route_path, until_disconnect
from watchman_guard.proxy.identity import credential
from watchman_guard.proxy.providers.arguments import base_url
from watchman_guard.proxy.providers.config import Upstream
from watchman_guard.proxy.relay import PREFIX, Relay
from watchman_guard.proxy.routes import find_route


class Target:
    """Bytes are relayed wherever the upstream speaks the caller's API, so that nothing is lost in translation."""

    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        url = {"openai": upstream.url, "anthropic": f"{base_url(upstream)}/v1"}.get(upstream.provider)
        self.relay = Relay(url, upstream.key, pass_key=upstream.pass_key) if url else None
        self._translator = None
        if upstream.provider != "openai":
            from watchman_guard.proxy.providers.translator import Translator

            self._translator = Translator(upstream)

    async def answer(self, scope: Scope, raw: bytes, body: Json, receive: Receive, send: Send) -> None:
        """`raw` is the request's body as it was sent, and `body` what it says."""
        path = route_path(scope).removeprefix(PREFIX)
        if self.relay and (self._translator is None or path.startswith("/messages")):
            if self.upstream.model:
                raw = msgspec.json.encode(body | {"model": self.upstream.model})
                scope = without_headers(scope, b"content-encoding")
            return await self.relay(scope, replaying(raw, receive), send)
        route = find_route(scope["method"], path)
        if self._translator is None or route.treatment != "guard":
            raise NotFound(f"this route is not translated for the provider {self.upstream.provider}")
        key = credential(dict(scope["headers"]))
        return await until_disconnect(self._translator.answer(route.dialect, body, key, send), receive)

    async def aclose(self) -> None:
        for part in (self.relay, self._translator):
            if part is not None:
                await part.aclose()


def without_headers(scope: Scope, *names: bytes) -> Scope:
    return {**scope, "headers": [pair for pair in scope["headers"] if pair[0] not in names]}
