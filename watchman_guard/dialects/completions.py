"""OpenAI's legacy /v1/completions. The prompts of one request are judged together, as one caller gets every answer."""

from typing import Any

from watchman_guard.core.message import Message
from watchman_guard.dialects import choices
from watchman_guard.dialects.base import Json, Stream, objects, openai_error
from watchman_guard.dialects.content import read_content
from watchman_guard.errors import BadRequest

NAME = "completions"
HISTORY = "prompt"
USER_FIELDS: tuple[str, ...] = ("suffix", "messages")
SYSTEM_FIELDS: tuple[str, ...] = ()
FINISHED = choices.FINISHED
error = openai_error
stream_error = choices.stream_error


def items(body: Json) -> list[Any]:
    if body.get("prompt_embeds"):
        raise BadRequest("`prompt_embeds` cannot be checked: send the prompt as text")
    prompt = body.get(HISTORY)
    return prompt if isinstance(prompt, list) else [prompt]


def read(item: Any) -> Message:
    if not isinstance(item, str):
        raise BadRequest("`prompt` must be a string or a list of strings: token ids cannot be checked")
    return read_content(item, "user")


def answer(response: Json) -> list[Message]:
    return [read_content(choice.get("text"), "assistant") for choice in objects(response.get("choices"))]


def refusal(body: Json, text: str, identifier: str) -> Json:
    # Clients match answers to prompts by position, so each prompt gets its own.
    count = len(choices.indexes(body)) * max(1, len(items(body)))
    choice = {"text": text, "logprobs": None, "finish_reason": "stop"}
    every = [{"index": index, **choice} for index in range(min(count, 2048))]
    return _head(body, identifier) | {"choices": every, "usage": choices.NO_USAGE}


def stream(body: Json, identifier: str) -> Stream:
    return choices.ChoiceStream(body, _head(body, identifier), lambda text: [{"text": text, "finish_reason": "stop"}])


def _head(body: Json, identifier: str) -> Json:
    return choices.envelope(body, "text_completion", f"cmpl-{identifier}")
