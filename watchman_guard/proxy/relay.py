"""The byte relay to an upstream that speaks the client's own API."""

from urllib.parse import quote

import aiohttp
from starlette.types import Receive, Scope, Send
from yarl import URL

from watchman_guard.classifiers.remote import proxy_for
from watchman_guard.errors import ConfigError, UpstreamError
from watchman_guard.proxy.asgi import Headers, body_message, is_event_stream, route_path, until_disconnect
from watchman_guard.proxy.identity import KEY_HEADERS

PREFIX = "/v1"
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"),
    *(b"te", b"trailer", b"transfer-encoding", b"upgrade"),
}
_NOT_FORWARDED = _HOP_BY_HOP | {b"host", b"content-length", b"expect", b"x-watchman-conversation", b"x-watchman-user"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=900)
# Under uvicorn's 5 s, so that no request is sent on a connection that the upstream is closing.
_KEEP_ALIVE = 4


def parse_upstream(url: str) -> URL:
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ConfigError("the upstream must be a base URL as SDKs take it, such as http://127.0.0.1:8000/v1")
    if parsed.user or parsed.password:
        raise ConfigError("the upstream's URL must not hold a password: give the key with --upstream-key")
    return parsed


class Relay:
    """An ASGI app, for use behind the middleware, which hands it each body in one piece.

    The caller's key is passed on, unless the proxy holds the upstream's `key` or `pass_key` is off.
    """

    def __init__(self, url: str, key: str | None = None, *, pass_key: bool = True) -> None:
        upstream = parse_upstream(url)
        self._base = str(upstream.with_query(None).with_fragment(None)).rstrip("/")
        self._query = upstream.raw_query_string
        self._key = key
        self._dropped = _NOT_FORWARDED if pass_key and key is None else _NOT_FORWARDED | set(KEY_HEADERS)
        self._proxy = proxy_for(url)
        self._session: aiohttp.ClientSession | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = (await receive()).get("body")
        try:
            await until_disconnect(self._relay(scope, body or None, send), receive)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UpstreamError(f"the upstream could not be reached, or broke off ({type(error).__name__})") from error

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _relay(self, scope: Scope, body: bytes | None, send: Send) -> None:
        path = route_path(scope).removeprefix(PREFIX)
        query = "&".join(filter(None, (self._query, scope["query_string"].decode("latin-1"))))
        url = URL(self._base + quote(path, "/:@+=") + f"?{query}" * bool(query), encoded=True)
        async with (self._session or self._connect()).request(
            scope["method"], url, data=body, headers=self._headers(scope, path), allow_redirects=False
        ) as response:
            if 300 <= response.status < 400 and "location" in response.headers:
                # A client that followed it would reach the model without the guard.
                raise UpstreamError("the upstream answered with a redirect: give the proxy its final URL")
            named = [(name.lower(), value) for name, value in response.raw_headers]
            headers: Headers = [pair for pair in named if pair[0] not in _HOP_BY_HOP]
            whole = b"" if is_event_stream(headers) else await response.read()
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            while chunk := await response.content.readany():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send(body_message(whole))

    def _headers(self, scope: Scope, path: str) -> list[tuple[str, str]]:
        headers = [
            (name.decode("latin-1"), value.decode(errors="replace"))
            for name, value in scope["headers"]
            if name not in self._dropped
        ]
        if self._key is not None:
            headers.append(("authorization", f"Bearer {self._key}"))
            if path.startswith("/messages") or any(name == "anthropic-version" for name, _ in headers):
                headers.append(("x-api-key", self._key))
        return headers

    def _connect(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
            cookie_jar=aiohttp.DummyCookieJar(),  # One caller's cookies must not go out with another's request.
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
            timeout=_TIMEOUT,
            proxy=self._proxy,
        )
        return self._session
