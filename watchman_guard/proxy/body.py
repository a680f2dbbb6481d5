"""A request's body: read, decompressed and parsed, within limits."""

import asyncio
import gzip
import io
import sys
import zlib
from collections.abc import Callable

import jiter
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from watchman_guard.dialects.base import Json
from watchman_guard.errors import BadRequest, TooLarge

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY = 16 * 2**20
_SILENCE = 60

_DECODERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"gzip": lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY + 1),
    b"zstd": lambda data: zstd.ZstdFile(io.BytesIO(data)).read(MAX_BODY + 1),
    b"deflate": lambda data: zlib.decompressobj().decompress(data, MAX_BODY + 1),
}


def check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge(f"the request body is larger than the limit of {MAX_BODY // 2**20} MiB")


async def read_body(receive: Receive, count: Callable[[int], None] = lambda size: None) -> bytes:
    """The whole body. `count` is told the size of each piece as it comes."""
    chunks, size = list[bytes](), 0
    while True:
        message = await _next_piece(receive) if chunks else await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(chunk := message.get("body", b""))
        check_size(size := size + len(chunk))
        count(len(chunk))
        if not message.get("more_body"):
            return b"".join(chunks)


async def _next_piece(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_SILENCE):
            return await receive()
    except TimeoutError:
        raise BadRequest(f"the request body stopped arriving for {_SILENCE} s") from None


async def decompress(data: bytes, encoding: bytes) -> bytes:
    if (encoding := encoding.strip().lower()) in (b"", b"identity"):
        return data
    if encoding not in _DECODERS:
        raise BadRequest("the body's Content-Encoding is not supported: use gzip, zstd, deflate or none")
    try:
        data = await asyncio.to_thread(_DECODERS[encoding], data)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise BadRequest(f"the body is not valid {encoding.decode()} data") from None
    check_size(len(data))
    return data


def parse_json(data: bytes) -> Json:
    """A repeated key is an error: we and the upstream might each keep a different one. Nesting stops at 200."""
    try:
        body = jiter.from_json(
            data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys"
        )
    except ValueError as error:
        raise BadRequest(f"the body is not valid JSON: {str(error)[:200]}") from None
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object")
    return body
