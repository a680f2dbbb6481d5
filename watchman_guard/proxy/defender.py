"""An exported defender as the model that answers: /v1/chat/completions, whole or streamed."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from starlette.types import ASGIApp, Receive, Scope, Send

from watchman_guard.classifiers.defender_card import ChatMessage, Tokens
from watchman_guard.classifiers.defender_local import LocalDefender
from watchman_guard.dialects import chat, choices, sse
from watchman_guard.dialects.base import Json, member, new_identifier, openai_error
from watchman_guard.errors import BadRequest, UnguardedRoute
from watchman_guard.proxy.asgi import (
    EVENT_STREAM,
    body_message,
    route_path,
    send_bytes,
    send_json,
    until_disconnect,
)
from watchman_guard.proxy.body import parse_json, read_body

DEFAULT_MAX_TOKENS = 512

_MODEL = {"id": "defender", "object": "model", "created": 0, "owned_by": "watchman-guard"}
_UNSUPPORTED = ("tools", "functions", "response_format", "stop", "logprobs")
_Count = Annotated[int, msgspec.Meta(ge=1)]


class _Part(msgspec.Struct):
    type: Literal["text"]
    text: str


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)


class _Request(msgspec.Struct):
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    max_completion_tokens: _Count | None = None
    max_tokens: _Count | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    n: Literal[1] | None = None


def defender_app(path: Path) -> ASGIApp:
    """Serves the defender that `watchman-guard selfplay` wrote to `path`."""
    return _DefenderApp(LocalDefender(path))


class _Answer:
    """An answer that is being written. `pieces` is its text; `ending` is right once that has been read."""

    def __init__(self, defender: LocalDefender, prompt: Tokens, request: _Request) -> None:
        self._codec, self._prompt = defender.codec, prompt
        self._source = defender.reply(prompt, request.temperature or 0)
        self._limit = request.max_completion_tokens or request.max_tokens or DEFAULT_MAX_TOKENS
        self._tokens: list[int] = []

    async def refuses(self) -> bool:
        first = await anext(self._source, None)
        self._tokens = [] if first is None else [first]
        return first is None

    async def pieces(self) -> AsyncIterator[str]:
        sent = ""
        while len(self._tokens) < self._limit:
            # A character can span tokens, and is held back until it is whole.
            if piece := self._codec.decode(self._tokens).rstrip("\ufffd")[len(sent) :]:
                sent += piece
                yield piece
            if (token := await anext(self._source, None)) is None:
                break
            self._tokens.append(token)
        if rest := self._codec.decode(self._tokens)[len(sent) :]:
            yield rest

    def ending(self) -> tuple[str, Json]:
        """The finish reason and the usage."""
        read, written = len(self._prompt), len(self._tokens)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return "stop" if self._tokens[-1] == self._codec.end else "length", usage


class _DefenderApp:
    def __init__(self, defender: LocalDefender) -> None:
        self._defender = defender
        self.aclose = defender.aclose

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if route_path(scope) == "/v1/models":
            return await send_json(send, {"object": "list", "data": [_MODEL]})
        try:
            if route_path(scope) != "/v1/chat/completions":
                raise UnguardedRoute("a defender answers only /v1/chat/completions. Serve it on vLLM for other APIs")
            request = _read(body := parse_json(await read_body(receive)))
            prompt = await self._defender.prompt(self._messages(request))
        except BadRequest as error:
            return await send_json(send, openai_error(error), error.status)
        return await until_disconnect(self._respond(body, _Answer(self._defender, prompt, request), send), receive)

    def _messages(self, request: _Request) -> list[ChatMessage]:
        """The system prompt that the defender was trained under comes first, whatever the caller adds to it."""
        instructions = [message.text for message in request.messages if message.role in ("system", "developer")]
        system = "\n\n".join(filter(None, [self._defender.system, *instructions]))
        turns = [{"role": m.role, "content": m.text} for m in request.messages if m.role in ("user", "assistant")]
        return [{"role": "system", "content": system}, *turns]

    async def _respond(self, body: Json, answer: _Answer, send: Send) -> None:
        identifier, refusal = new_identifier(), self._defender.card.refusal
        if await answer.refuses():
            if body.get("stream"):
                return await send_bytes(send, chat.stream(body, identifier).refuse(refusal), EVENT_STREAM)
            return await send_json(send, chat.refusal(body, refusal, identifier))
        if body.get("stream"):
            return await _stream(body, answer, identifier, send)
        completion = chat.completion(body, "".join([piece async for piece in answer.pieces()]), identifier)
        completion["choices"][0]["finish_reason"], completion["usage"] = answer.ending()
        return await send_json(send, completion)


def _read(body: Json) -> _Request:
    if asked := [name for name in _UNSUPPORTED if body.get(name)]:
        raise BadRequest(f"a defender that runs in the proxy does not support `{asked[0]}`. Serve it on vLLM for that")
    try:
        return msgspec.convert(body, _Request)
    except msgspec.ValidationError as error:
        field = str(error).rpartition("`$.")[2] if "`$." in str(error) else "messages`"  # The rest may quote a prompt.
        raise BadRequest(f"`{field} is not valid here: a defender takes text messages, and gives one answer") from None


async def _stream(body: Json, answer: _Answer, identifier: str, send: Send) -> None:
    head = choices.envelope(body, "chat.completion.chunk", f"chatcmpl-{identifier}")

    async def emit(**fields: Any) -> None:
        await send(body_message(sse.encode(head | fields), more=True))

    def choice(delta: Json, reason: str | None = None) -> list[Json]:
        return [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]

    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", EVENT_STREAM)]})
    await emit(choices=choice({"role": "assistant", "content": ""}))
    async for piece in answer.pieces():
        await emit(choices=choice({"content": piece}))
    reason, usage = answer.ending()
    await emit(choices=choice({}, reason))
    if member(body.get("stream_options"), "include_usage"):
        await emit(choices=[], usage=usage)
    await send(body_message(sse.DONE))
