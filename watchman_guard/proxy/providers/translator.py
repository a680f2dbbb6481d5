"""A request in any guarded API, put to a provider that speaks another, through litellm."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

import httpx
import msgspec
from pydantic import BaseModel
from starlette.types import Send

from watchman_guard.classifiers.remote import proxy_for
from watchman_guard.dialects import chat, completions, messages, responses, sse
from watchman_guard.dialects.base import Dialect, Json, member, objects
from watchman_guard.errors import UpstreamError
from watchman_guard.llm import load_litellm
from watchman_guard.proxy.asgi import EVENT_STREAM, body_message, send_json
from watchman_guard.proxy.providers.arguments import Arguments, base_url
from watchman_guard.proxy.providers.config import Upstream
from watchman_guard.proxy.providers.failures import provider_error, relayed_headers, translation_error
from watchman_guard.proxy.providers.fields import translatable
from watchman_guard.proxy.providers.tap import Tap

_FUNCTIONS = {
    chat.NAME: "acompletion",
    completions.NAME: "atext_completion",
    responses.NAME: "aresponses",
    messages.NAME: "anthropic_messages",
}
_UNFINISHED = "the upstream ended its stream before the answer was finished"


class Translator:
    def __init__(self, upstream: Upstream) -> None:
        self._arguments, self._litellm = Arguments(upstream), load_litellm()
        self._connections = _connections(base_url(upstream) or "https://")

    async def answer(self, dialect: Dialect, body: Json, callers_key: str, send: Send) -> None:
        arguments = translatable(dialect, body) | self._arguments.of(body["model"], callers_key)
        async with Tap(self._connections) as tap:
            try:
                result = await self._call(dialect, arguments, tap)
                events = _events(dialect, result, tap) if body.get("stream") else None
                first = await anext(events) if events else b""
            except Exception as error:
                if tap.failure is None:
                    raise translation_error(error, sent=tap.sent) from None
                told = provider_error(tap.failure, tap.body.start)
                return await send_json(send, dialect.error(told), told.status, relayed_headers(tap.failure))
            if events is None:
                return await send_json(send, _plain(result))
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", EVENT_STREAM)]})
            await send(body_message(first, more=True))
            async for event in events:
                await send(body_message(event, more=True))
            return await send(body_message(b"" if dialect in (messages, responses) else sse.DONE))

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def _call(self, dialect: Dialect, arguments: Json, tap: Tap) -> Any:
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

        client = AsyncHTTPHandler(client=httpx.AsyncClient(transport=tap), follow_redirects=False)
        return await getattr(self._litellm, _FUNCTIONS[dialect.NAME])(**arguments, client=client)


async def _events(dialect: Dialect, chunks: AsyncIterable[Any], tap: Tap) -> AsyncIterator[bytes]:
    """The answer as server-sent events. It may end only if the provider has said why it stopped."""
    tap.await_stream()
    waiting = b""
    try:
        async for chunk in chunks:
            waiting += _event(dialect, chunk)
            if not tap.body.gave_stop_reason and (tap.body.ended or dialect.FINISHED.search(waiting)):
                raise UpstreamError(_UNFINISHED)
            if tap.body.start:  # litellm can open a stream before it has asked the provider, which may yet say no.
                yield waiting
                waiting = b""
    except Exception as error:
        raise translation_error(error, sent=tap.sent) from None
    if not tap.body.gave_stop_reason:
        raise UpstreamError(_UNFINISHED)


def _event(dialect: Dialect, chunk: Any) -> bytes:
    if isinstance(chunk, bytes | str):
        return chunk if isinstance(chunk, bytes) else chunk.encode()
    event = _plain(chunk)
    for choice in objects(event.get("choices")) if dialect is completions else ():
        choice["text"] = choice.get("text") or ""  # Clients add it to a string.
    return sse.encode(event, member(event, "type") if dialect in (messages, responses) else None)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
    return msgspec.to_builtins({key: item for key, item in value.items() if not key.startswith("_")}, enc_hook=_plain)


def _connections(url: str) -> httpx.AsyncHTTPTransport:
    limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
    return httpx.AsyncHTTPTransport(limits=limits, proxy=proxy_for(url))
