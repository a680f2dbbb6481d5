"""Calls that leave the process, each under a deadline, with bounded retries and a limit on how many are in flight.

Errors carry a status or a type, and never the other side's words, which can quote the prompt or the key.
"""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from watchman_guard.classifiers.usage import Usage
from watchman_guard.core import specs
from watchman_guard.errors import ClassifierError, ConfigError

T = TypeVar("T")

_LARGEST_ANSWER = 4 << 20
_FIRST_PAUSE = 0.2
_ADVICE = {
    400: "check `model` and `params`, and lower `memory.context` if the model's context is small",
    401: "check the key that `api_key_env` names",
    403: "check the key that `api_key_env` names",
    404: "check `url` and `model`",
    429: "lower `concurrency`, or raise the account's rate limit",
}


class Transient(ClassifierError):
    """A failure that another attempt may not meet. `wait` is how long the other side asked us to pause."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def read_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    if not (key := os.environ.get(variable, "").strip()):
        raise ConfigError(f"the environment variable {variable} must hold the classifier's API key, and is not set")
    return key


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


@cache
def proxy_for(url: str) -> str | None:
    """The forward proxy that HTTPS_PROXY and its kin name. aiohttp's `trust_env` would look on every request."""
    parts = urlsplit(url)
    return None if parts.hostname and proxy_bypass(parts.hostname) else getproxies().get(parts.scheme)


class Remote:
    """One service. It may be made in any thread, and is then used from one event loop."""

    def __init__(self, name: str, limits: specs.Limits) -> None:
        self.name = name
        self._limits = limits
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._session: aiohttp.ClientSession | None = None
        self._usage = Usage()

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Run `attempt`, and again while it raises `Transient`. The policy's deadline bounds the wait for a slot."""
        try:
            async with self._slots, asyncio.timeout(self._limits.timeout):
                return await self._retry(attempt)
        except TimeoutError:
            raise ClassifierError(f"{self.name} did not answer in {self._limits.timeout:g} s (`timeout`)") from None

    async def post(self, url: str, body: Mapping[str, Any], headers: Mapping[str, str]) -> Any:
        """Send JSON, and return the JSON of a 200."""
        content = await self.call(lambda: self._post(url, msgspec.json.encode(body), headers))
        try:
            return msgspec.json.decode(content)
        except (ValueError, RecursionError):
            raise self.unreadable("JSON") from None

    def failure(self, status: int, retry_after: str = "") -> ClassifierError:
        message = f"{self.name} answered with status {status}" + (f": {_ADVICE[status]}" if status in _ADVICE else "")
        if status in (408, 429) or status >= 500:
            return Transient(message, int(retry_after) if retry_after.isdecimal() else 0)
        return ClassifierError(message)

    def unreadable(self, expected: str) -> ClassifierError:
        return ClassifierError(f"the answer of {self.name} is not {expected}")

    def charge(self, input_tokens: int, output_tokens: int, listed_cost: float = 0) -> None:
        price = self._limits.price
        cost = (input_tokens * price.input + output_tokens * price.output) / 1e6 if price else listed_cost
        self._usage += Usage(input_tokens=input_tokens, output_tokens=output_tokens, cost=cost)

    def usage(self) -> Usage:
        return self._usage

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for retry in range(self._limits.retries):
            try:
                return await self._count(attempt)
            except Transient as failure:
                if failure.wait >= self._limits.timeout:
                    raise
                await asyncio.sleep(max(failure.wait, _FIRST_PAUSE * 2**retry * random.uniform(0.5, 1)))
        return await self._count(attempt)

    async def _count(self, attempt: Callable[[], Awaitable[T]]) -> T:
        self._usage += Usage(calls=1, cost=self._limits.price.call if self._limits.price else 0)
        return await attempt()

    async def _post(self, url: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Content-Type": "application/json"},
            )
        try:
            # A redirect would carry the conversation, and a key in a custom header, to another host.
            request = self._session.post(url, data=body, headers=headers, proxy=proxy_for(url), allow_redirects=False)
            async with request as response:
                if response.status != 200:
                    raise self.failure(response.status, response.headers.get("Retry-After", ""))
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > _LARGEST_ANSWER:
                        raise self.unreadable(f"under {_LARGEST_ANSWER >> 20} MiB")
                return bytes(content)
        except aiohttp.ClientError as error:
            raise Transient(f"the connection to {self.name} failed ({type(error).__name__}): check `url`") from None
