"""The ASGI app behind the middleware when there are several upstreams."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from starlette.types import Message, Receive, Scope, Send

from watchman_guard.dialects.base import Json, member, objects, reject_case_twins
from watchman_guard.errors import BadRequest, NotFound, UpstreamError
from watchman_guard.proxy.asgi import header, replaying, route_path, send_json
from watchman_guard.proxy.body import decompress, parse_json
from watchman_guard.proxy.identity import KEY_HEADERS
from watchman_guard.proxy.providers.config import Upstream
from watchman_guard.proxy.providers.target import Target, without_headers
from watchman_guard.proxy.relay import PREFIX, Relay

_MODELS = f"{PREFIX}/models"
_NOT_HERE = (401, 403, 404, 405, 501)
_LISTING_SECONDS = 10
_LONGEST_NAME = 1024


class UnknownModel(NotFound):
    code = "model_not_found"

    def __init__(self) -> None:
        super().__init__(f"no upstream of this proxy serves that model. See {_MODELS}")


class _NotHere(Exception):
    """Stops an upstream's answer, so that the next can be asked."""


class Upstreams:
    def __init__(self, upstreams: Sequence[Upstream]) -> None:
        self._targets = [Target(upstream) for upstream in upstreams]
        self._compatible = [each.relay for each in self._targets if each.relay and each.upstream.provider == "openai"]
        self._key_has_one_home = len({each.url for each in upstreams if each.pass_key}) == 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw = (await receive()).get("body", b"")
        body = parse_json(await decompress(raw, header(scope["headers"], b"content-encoding"))) if raw else {}
        reject_case_twins(body, ("model",))
        if scope["method"] == "POST" and body.get("model") is not None:
            return await self._target(body["model"]).answer(scope, raw, body, receive, send)
        if not self._key_has_one_home:  # With no model named, nothing says whose key it is.
            scope = without_headers(scope, *KEY_HEADERS)
        if scope["method"] == "GET" and route_path(scope).startswith(_MODELS):
            return await send_json(send, await self._models(scope))
        if not self._compatible:
            raise BadRequest("`model` is required") if body else NotFound("no upstream of this proxy has this route")
        return await _ask_in_turn(self._compatible[:1] if raw else self._compatible, scope, raw, receive, send)

    async def aclose(self) -> None:
        for target in self._targets:
            await target.aclose()

    def _target(self, model: object) -> Target:
        if not isinstance(model, str) or len(model) > _LONGEST_NAME:
            raise BadRequest("`model` must be a model's name")
        for target in self._targets:
            if target.upstream.serves(model):
                return target
        raise UnknownModel

    async def _models(self, scope: Scope) -> Json:
        listings = await asyncio.gather(*(_listing(target, scope) for target in self._targets))
        found = {
            model["id"]: model
            for target, listing in zip(self._targets, listings, strict=True)
            for model in listing
            if self._target(model["id"]) is target
        }
        if name := route_path(scope).removeprefix(_MODELS).removeprefix("/"):
            return found.get(name) or _described(name, self._target(name).upstream)
        return {"object": "list", "data": list(found.values()), "has_more": False}


async def _ask_in_turn(relays: Sequence[Relay], scope: Scope, raw: bytes, receive: Receive, send: Send) -> None:
    """A stored response is asked for by its id alone, which does not say who holds it."""

    async def unless_absent(message: Message) -> None:
        if message.get("status") in _NOT_HERE:
            raise _NotHere
        await send(message)

    for relay in relays[:-1]:
        with suppress(_NotHere):
            return await relay(scope, replaying(raw, receive), unless_absent)
    return await relays[-1](scope, replaying(raw, receive), send)


async def _listing(target: Target, scope: Scope) -> list[Json]:
    """The names in the file, and for its wildcards those that the upstream lists. One that is down lists none."""
    upstream, chunks = target.upstream, list[bytes]()
    named = [_described(name, upstream) for name in upstream.exact_names]
    if target.relay is None or upstream.model or len(named) == len(upstream.models):
        return named

    async def keep(message: Message) -> None:
        chunks.append(message.get("body", b""))

    async def stay() -> Message:
        return await asyncio.Future()

    headers = [pair for pair in scope["headers"] if pair[0] in KEY_HEADERS]
    headers += [(b"anthropic-version", b"2023-06-01")] if upstream.provider == "anthropic" else []
    asked = {**scope, "path": _MODELS, "query_string": b"", "headers": headers}
    with suppress(UpstreamError, TimeoutError, ValueError):
        async with asyncio.timeout(_LISTING_SECONDS):
            await target.relay(asked, replaying(b"", stay), keep)
        listed = objects(member(msgspec.json.decode(b"".join(chunks)), "data"))
        served = [each for each in listed if isinstance(each.get("id"), str) and upstream.serves(each["id"])]
        return named + [_described(each["id"], upstream) | each for each in served]
    return named


def _described(name: str, upstream: Upstream) -> Json:
    """In OpenAI's shape and in Anthropic's at once."""
    return {"id": name, "object": "model", "created": 0, "owned_by": upstream.provider} | {
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
    }
