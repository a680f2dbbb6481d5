"""A provider's failure, as the caller is told it."""

from contextlib import suppress

import httpx
import msgspec

from watchman_guard.dialects.base import member
from watchman_guard.errors import BadRequest, UpstreamError, WatchmanError
from watchman_guard.proxy.asgi import Headers

_RELAYED_HEADERS = (b"retry-after", b"request-id", b"x-request-id", b"x-amzn-requestid", b"x-should-retry")
_RATE_LIMITS = (b"x-ratelimit-", b"anthropic-ratelimit-")


def provider_error(response: httpx.Response, body: bytes) -> WatchmanError:
    """With the provider's status and words. It is for the caller alone, as the words may quote the request."""
    status = response.status_code
    if status < 400:
        return UpstreamError("the provider answered with a redirect: give the proxy its final URL")
    message = f"the provider answered with status {status}"
    if status in (401, 403):  # A complaint about a signature quotes the credentials that went into it.
        message += ": it did not accept the credentials for this model"
    elif words := _words(body):
        message += f": {words}"
    error = BadRequest(message) if status < 500 else UpstreamError(message)
    error.status, error.code = status, "provider_error"
    return error


def relayed_headers(response: httpx.Response) -> Headers:
    named = [(name.lower(), value) for name, value in response.headers.raw]
    return [pair for pair in named if pair[0].startswith(_RELAYED_HEADERS + _RATE_LIMITS)]


def translation_error(error: Exception, *, sent: bool) -> WatchmanError:
    """litellm raised, though the provider did not answer with an error."""
    if isinstance(error, WatchmanError):
        return error
    if not sent and getattr(error, "status_code", None) == 400:
        return BadRequest(f"the request cannot be translated for this model: {str(error).splitlines()[0][:500]}")
    if not sent and isinstance(error.__cause__ or error.__context__, TypeError | LookupError | AttributeError):
        return BadRequest("the request cannot be translated for this model: a field is missing, or has the wrong type")
    if sent:
        return UpstreamError(f"the upstream could not be reached, or broke off ({type(error).__name__})")
    return UpstreamError(f"the request could not be translated, or signed for its provider ({type(error).__name__})")


def _words(body: bytes) -> str | None:
    with suppress(ValueError):
        value = msgspec.json.decode(body)
        value = value[0] if isinstance(value, list) and value else value
        error = member(value, "error") or value
        words = member(error, "message") or member(error, "Message") or error
        return words if isinstance(words, str) else None
    return None
