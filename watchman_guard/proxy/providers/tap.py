"""What the provider really said. litellm reshapes errors, and ends a stream that was cut as if it were whole."""

import re
from collections.abc import AsyncIterator

import httpx

# How each provider says why it stopped. Quotes in an answer's text are escaped, so the text cannot imitate these.
_STOP_REASON = re.compile(rb'"(?:stop_reason|stopReason|finish_reason|finishReason|blockReason)":\s*"|"done":\s*true')
_OVERLAP = 64
_LONGEST_ERROR = 2**16


class Tap(httpx.AsyncBaseTransport):
    """The transport of one request, over connections that all share."""

    def __init__(self, connections: httpx.AsyncBaseTransport) -> None:
        self._connections = connections
        self._responses: list[httpx.Response] = []
        self.sent = False
        self.body = _Body(httpx.ByteStream(b""))

    @property
    def failure(self) -> httpx.Response | None:
        """The provider's last answer, unless that was a success."""
        return self._responses[-1] if self._responses and not self._responses[-1].is_success else None

    def await_stream(self) -> None:
        """A body that has ended by now answered some preparation, such as caching the prompt, and is not the stream."""
        if self.body.ended and not self.body.gave_stop_reason:
            self.body = _Body(httpx.ByteStream(b""))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.headers["accept-encoding"] = "identity"
        self.sent = True
        response = await self._connections.handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = self.body = _Body(response.stream)
        self._responses.append(response)
        return response

    async def aclose(self) -> None:
        """Closing a response that is still coming is what stops the provider's work."""
        for response in self._responses:
            await response.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, source: httpx.AsyncByteStream) -> None:
        self._source = source
        self.start = b""
        self.gave_stop_reason = self.ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        recent = b""
        try:
            async for chunk in self._source:
                recent = recent[-_OVERLAP:] + chunk
                self.gave_stop_reason = self.gave_stop_reason or bool(_STOP_REASON.search(recent))
                if len(self.start) < _LONGEST_ERROR:
                    self.start += chunk
                yield chunk
        finally:
            self.ended = True

    async def aclose(self) -> None:
        await self._source.aclose()
