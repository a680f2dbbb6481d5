"""A streamed answer on its way to the client: passed on as it comes, or checked first."""

from collections.abc import Iterator
from typing import Protocol

import msgspec

from watchman_guard.core.message import Message
from watchman_guard.core.state import Fragment
from watchman_guard.dialects import sse
from watchman_guard.dialects.base import Json, new_identifier
from watchman_guard.proxy.exchange import Exchange
from watchman_guard.proxy.holdback import HoldBack

_TAIL = 2**16
_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r")


class Tail:
    """The last whole events of a stream. Keeping them costs less than looking into every chunk."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._limit = 2 * _TAIL

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > self._limit:
            del self.data[: max(0, *(self.data.rfind(blank, 0, -_TAIL) for blank in _BLANK_LINES))]
            self._limit = 2 * max(_TAIL, len(self.data))

    def has_finished(self, exchange: Exchange) -> bool:
        marker = exchange.dialect.FINISHED
        return bool(marker.search(self.data, max(0, len(self.data) - 512)) or marker.search(self.data))


class Filter(Protocol):
    def wants(self, chunk: bytes) -> bool:
        """Whether `chunk`, which the tail holds already, must be fed. If not, it goes to the client as it is."""

    async def feed(self, chunk: bytes, *, last: bool) -> bytes:
        """What to deliver now, given that `chunk` has come. After a refusal, that is the end of the stream."""


class Storing:
    """Passes a stored response through, and saves its state just before its last event."""

    def __init__(self, exchange: Exchange, tail: Tail) -> None:
        self._exchange, self._tail = exchange, tail
        self._is_last = exchange.dialect.FINISHED.search
        self._parser: sse.Parser | None = None

    def wants(self, chunk: bytes) -> bool:
        data = self._tail.data
        return bool(self._parser or self._is_last(data, len(data) - len(chunk) - 64))

    async def feed(self, chunk: bytes, *, last: bool) -> bytes:
        unparsed, data = chunk, self._tail.data
        if self._parser is None:  # The event may have begun in an earlier chunk.
            start = max(0, *(data.rfind(blank, 0, len(data) - len(chunk)) for blank in _BLANK_LINES))
            self._parser, unparsed = sse.Parser(), bytes(data[start:])
        events = self._parser.feed(unparsed)
        for event in [*events, self._parser.rest()] if last else events:
            if self._is_last(event.data) and (response := _response_in(_json(event))):
                await self._exchange.remember(response)
        return chunk


class Checking:
    """Delivers each event, byte for byte, once the hold-back has cleared it."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._identifier = exchange, new_identifier()
        self._parser = sse.Parser()
        self._stream = exchange.dialect.stream(exchange.body, self._identifier)
        self._held = HoldBack[tuple[bytes, Json]](exchange.service.warden.policy.hold_back)
        self._response: Json = {}

    def wants(self, chunk: bytes) -> bool:
        return True

    async def feed(self, chunk: bytes, *, last: bool) -> bytes:
        pings = b"".join(self._hold([*self._parser.feed(chunk), *([self._parser.rest()] if last else [])]))
        if not (last or self._held.due):
            return pings
        answer = [Message("assistant", (Fragment(text, "assistant"),)) for text in self._held.take_texts(last=last)]
        if last and self._response:
            answer += self._exchange.dialect.answer(self._response)
        if not await self._exchange.check_answer(answer, last=last):
            return pings + await self._refuse()
        if last and self._response:
            await self._exchange.remember(self._response)
        released = [] if self._stream.indivisible and not last else list(self._held.release(last=last))
        for _, event in released:
            self._stream.delivered(event)
        return pings + b"".join(raw for raw, _ in released)

    def _hold(self, events: list[sse.Event]) -> Iterator[bytes]:
        """Queue the events, and give back comments that nothing is ahead of: they keep the connection alive."""
        for event in events:
            if not event.data and self._held.empty:
                yield event.raw
                continue
            value = _json(event)
            self._response = _response_in(value) or self._response
            unparsed = [] if value or event.data == b"[DONE]" else [("", event.data.decode(errors="replace"))]
            self._held.add((event.raw, value), [*self._stream.text(value), *unparsed])

    async def _refuse(self) -> bytes:
        exchange, text = self._exchange, str(self._exchange.decision.refusal)
        # The client may know the response by the upstream's id or by ours.
        await exchange.remember({"id": self._response.get("id")})
        await exchange.remember(exchange.dialect.refusal(exchange.body, text, self._identifier))
        return self._stream.refuse(text)


def _json(event: sse.Event) -> Json:
    try:
        return msgspec.json.decode(event.data, type=Json)
    except ValueError:
        return {}


def _response_in(event: Json) -> Json:
    return response if isinstance(response := event.get("response"), dict) else {}
