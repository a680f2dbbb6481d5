"""What answers when no upstream is named, so that the guard can be tried with no model at hand."""

from starlette.types import Receive, Scope, Send

from watchman_guard.dialects import chat
from watchman_guard.dialects.base import new_identifier
from watchman_guard.errors import UpstreamError
from watchman_guard.proxy.asgi import EVENT_STREAM, route_path, send_bytes, send_json
from watchman_guard.proxy.body import parse_json, read_body

ANSWER = (
    "This is Watchman Guard's built-in stand-in, not a model. Your request was allowed. Name a model with --upstream."
)
_MODEL = {"id": "stand-in", "object": "model", "created": 0, "owned_by": "watchman-guard"}


async def stand_in(scope: Scope, receive: Receive, send: Send) -> None:
    path = route_path(scope)
    if path == "/v1/models":
        return await send_json(send, {"object": "list", "data": [_MODEL]})
    if path != "/v1/chat/completions":
        raise UpstreamError("the built-in stand-in answers only chat completions. Name a model with --upstream")
    body = parse_json(await read_body(receive))
    if body.get("stream"):
        return await send_bytes(send, chat.stream(body, new_identifier(), refused=False).refuse(ANSWER), EVENT_STREAM)
    return await send_json(send, chat.completion(body, ANSWER, new_identifier()))
