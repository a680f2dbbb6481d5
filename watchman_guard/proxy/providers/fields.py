"""What litellm may be handed. It obeys fields such as `api_base` and `mock_response`, and downloads attachments."""

from typing import Any

from watchman_guard.dialects import chat, completions, messages, responses
from watchman_guard.dialects.base import Dialect, Json, member
from watchman_guard.errors import BadRequest

_SHARED = {"stream", "temperature", "top_p"}
_SAMPLING = {*_SHARED, "stream_options", "max_tokens", "stop", "n", "seed", "frequency_penalty", "presence_penalty"}
_TOOLS = {"tools", "tool_choice"}
_ALLOWED = {
    chat.NAME: {
        *("messages", *_SAMPLING, *_TOOLS, "functions", "function_call", "parallel_tool_calls", "response_format"),
        *("max_completion_tokens", "reasoning_effort", "thinking", "logprobs", "top_logprobs"),
    },
    completions.NAME: {"prompt", *_SAMPLING},
    responses.NAME: {
        *("input", *_SHARED, *_TOOLS, "instructions", "parallel_tool_calls", "text", "max_output_tokens", "reasoning"),
    },
    messages.NAME: {
        *("messages", *_SHARED, *_TOOLS, "system", "max_tokens", "stop_sequences", "top_k", "thinking"),
        *("output_config", "output_format"),
    },
}
_STORED = (responses.PREVIOUS, "conversation", "background", "prompt")
_CLIENT_TOOLS = ("function", "custom")
_ADDRESSES = {"url", "image_url", "video_url", "audio_url", "file_url", "file_uri", "file_id", "file_data"}
_FREE_FORM = {"input", "arguments", "citations", "annotations"}


def translatable(dialect: Dialect, body: Json) -> Json:
    """The fields of `body` that litellm gets. Raises where leaving something out would change the request's meaning."""
    items = dialect.items(body)
    if dialect is responses and (any(map(body.get, _STORED)) or any(dialect.read(item).reference for item in items)):
        raise BadRequest("this model's provider stores no responses or prompts: send the whole history in `input`")
    if dialect is completions and len(items) != 1:
        raise BadRequest("this model's provider takes one prompt in a request")
    if not isinstance(body.get("stream"), bool | None):
        raise BadRequest("`stream` must be true or false")
    if dialect is messages and not isinstance(body.get("max_tokens"), int):
        raise BadRequest("`max_tokens` is required, and must be a whole number")
    for tools in [body.get("tools"), *(member(item, "tools") for item in items)]:
        if not isinstance(tools, list | None) or not all(map(_runs_at_the_client, tools or ())):
            raise BadRequest("this model can be given only a list of tools that the client runs, such as functions")
    if _has_address([items, body.get("system"), body.get("instructions")]):
        raise BadRequest("the proxy downloads nothing for this model: send attachments in the request, as base64")
    fields = {name: value for name, value in body.items() if name in _ALLOWED[dialect.NAME] and value is not None}
    return fields | {"prompt": items[0]} if dialect is completions else fields


def _runs_at_the_client(tool: Any) -> bool:
    """Anthropic's functions have no type. Nor have Google's own tools, but those have no name either."""
    kind = member(tool, "type")
    return kind in _CLIENT_TOOLS or (kind is None and member(tool, "name") is not None)


def _has_address(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_address, value))
    return isinstance(value, dict) and any(
        key in _ADDRESSES and "://" in item if isinstance(item, str) else key not in _FREE_FORM and _has_address(item)
        for key, item in value.items()
    )
