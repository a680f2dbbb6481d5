"""The `send` that the wrapped app is given: it marks the answer, and reads it where the policy needs to."""

import msgspec
from starlette.types import Message, Send

from watchman_guard.dialects.base import Json
from watchman_guard.errors import BadRequest, UpstreamError, WatchmanError
from watchman_guard.proxy.asgi import DECISION, body_message, header, is_event_stream
from watchman_guard.proxy.body import decompress
from watchman_guard.proxy.exchange import Exchange, decision_headers
from watchman_guard.proxy.streams import Checking, Filter, Storing, Tail


class Ended(Exception):
    """Raised into the wrapped app once the guard has ended the stream, to stop the model's work."""


class Answer:
    def __init__(self, exchange: Exchange, send: Send) -> None:
        self._exchange, self._send = exchange, send
        self._checks = exchange.service.warden.policy.check_answers
        self.needs_reading = self._checks or exchange.stored
        self.started = self.ended = False
        self.failure: WatchmanError | None = None
        """Kept as well as raised, because the wrapped app may catch or wrap what its `send` raises."""
        self._start: Message = {}
        self._whole: list[bytes] | None = None
        self._tail: Tail | None = None
        self._filter: Filter | None = None

    async def send(self, message: Message) -> None:
        if self.ended or self.failure:
            raise Ended
        if self._tail is not None:
            self._tail.add(chunk := message.get("body", b""))
            if message.get("more_body") and not (self._filter and self._filter.wants(chunk)):
                return await self._send(message)
        try:
            await self._take(message)
        except WatchmanError as error:
            self.failure = error
            raise Ended from None

    async def fail(self, error: WatchmanError) -> None:
        """End a stream with an error that the SDKs raise. Any other answer is left for the server to cut off."""
        if self._tail is None:
            return
        cut_short = b"" if isinstance(self._filter, Checking) or self._tail.data.endswith(b"\n\n") else b"\n\n"
        await self._deliver(cut_short + self._exchange.dialect.stream_error(error), more=False)

    async def _take(self, message: Message) -> None:
        chunk, more = message.get("body", b""), bool(message.get("more_body"))
        if message["type"] == "http.response.start":
            await self._begin(message)
        elif message["type"] != "http.response.body":
            raise UpstreamError(f"the app answered with {message['type']}, which the guard cannot read")
        elif self._tail is not None:
            await self._stream(self._tail, chunk, more)
        elif self._whole is None:
            await self._deliver(chunk, more=more)
        else:
            self._whole.append(chunk)
            if not more:
                await self._finish_whole(b"".join(self._whole))

    async def _begin(self, start: Message) -> None:
        headers = [(name.lower(), value) for name, value in start.get("headers", ()) if name.lower() != DECISION]
        self._start = {**start, "headers": headers}
        if not 200 <= start["status"] < 300:
            return
        if not is_event_stream(headers):
            self._whole = [] if self.needs_reading else None
        elif header(headers, b"content-encoding") not in (b"", b"identity"):
            if self.needs_reading:
                raise UpstreamError("the upstream compressed its stream though asked not to, so it cannot be checked")
        else:
            self._start["headers"] = [pair for pair in headers if pair[0] != b"content-length"]
            self._tail = Tail()
            if self._checks:
                self._filter = Checking(self._exchange)
            else:
                self._filter = Storing(self._exchange, self._tail) if self._exchange.stored else None
                await self._open()

    async def _stream(self, tail: Tail, chunk: bytes, more: bool) -> None:
        if self._filter is not None and self._filter.wants(chunk):
            chunk = await self._filter.feed(chunk, last=not more)
        if not self._exchange.decision.allowed:
            await self._deliver(chunk, more=False)
            raise Ended
        whole = not more and tail.has_finished(self._exchange)
        if chunk or whole:
            await self._deliver(chunk, more=not whole)
        if not (more or whole):
            raise UpstreamError("the upstream ended its stream before the answer was finished")

    async def _finish_whole(self, raw: bytes) -> None:
        exchange = self._exchange
        try:
            data = await decompress(raw, header(self._start["headers"], b"content-encoding"))
            response = msgspec.json.decode(data, type=Json)
            allowed = not self._checks or await exchange.check_answer(exchange.dialect.answer(response), last=True)
            await exchange.remember(response)
        except (ValueError, BadRequest):
            raise UpstreamError("the upstream's answer is not JSON of this API, so it cannot be checked") from None
        if allowed:
            await self._deliver(raw, more=False)
        else:
            await exchange.refuse(self._send)
            self.started = self.ended = True

    async def _open(self) -> None:
        self.started = True
        self._start["headers"] += decision_headers(self._exchange.decision)
        await self._send(self._start)

    async def _deliver(self, chunk: bytes, *, more: bool) -> None:
        if not self.started:
            await self._open()
        self.ended = not more
        await self._send(body_message(chunk, more=more))
