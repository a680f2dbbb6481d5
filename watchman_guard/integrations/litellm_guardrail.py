"""The guard inside a LiteLLM proxy: `guardrail: watchman_guard.integrations.litellm_guardrail.WatchmanGuardrail`.

Only that proxy imports this module, so litellm is loaded already. The hooks are those that see the request as it was
sent: what `apply_guardrail` is shown has lost attached files and `previous_response_id`.
"""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from fastapi import HTTPException
from litellm.exceptions import ModifyResponseException
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy.hooks.responses_id_security import ResponsesIDSecurity
from pydantic import BaseModel

from watchman_guard.core.message import Message
from watchman_guard.dialects import chat, completions, messages, responses, sse
from watchman_guard.dialects.base import Dialect, Json, member
from watchman_guard.dialects.content import read_content
from watchman_guard.errors import ConfigError, UnguardedRoute, WatchmanError
from watchman_guard.integrations.litellm_api import caller_of
from watchman_guard.proxy.exchange import Exchange, question_of
from watchman_guard.proxy.service import Service

_DIALECTS: dict[str, Dialect] = {
    **dict.fromkeys(("completion", "acompletion"), chat),
    **dict.fromkeys(("text_completion", "atext_completion"), completions),
    **dict.fromkeys(("responses", "aresponses"), responses),
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages"), messages),
}
_GENERATE_NOTHING = {
    *("embedding", "embeddings", "aembedding", "moderation", "amoderation", "rerank", "arerank", "adelete_responses"),
}
_FETCH_ANSWERS = {"aget_responses", "acancel_responses", "alist_input_items"}
_READ_LATER = ("model", "store", "conversation", "background")  # The rest would keep the call's object alive.


class WatchmanGuardrail(CustomGuardrail):
    """`policy` and `store` are as for `serve`. `unguarded` names LiteLLM's call types that may pass unchecked."""

    def __init__(
        self, policy: str | None = None, store: str | None = None, unguarded: Collection[str] = (), **options: Any
    ) -> None:
        mode = options.pop("event_hook", "pre_call")
        if "pre_call" not in (mode if isinstance(mode, list) else [mode]):
            raise ConfigError("give this guardrail `mode: pre_call`, or a request would reach the model unchecked")
        super().__init__(**options)  # With no mode, every hook runs: a stored response's state needs the later ones.
        self._service, self._unguarded = Service(policy, store), {*_GENERATE_NOTHING, *unguarded}
        # Known by LiteLLM's object for the call, and not by the call's id, which a client can choose.
        self._in_flight = WeakKeyDictionary[Any, Exchange]()

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Json, call_type: Any) -> Json:
        checks_answers = self._service.warden.policy.check_answers
        if call_type in self._unguarded or (call_type in _FETCH_ANSWERS and not checks_answers):
            return data
        if data.get(responses.PREVIOUS):  # LiteLLM encrypts ids after we have seen them, so we need it to undo that.
            await ResponsesIDSecurity().async_pre_call_hook(user_api_key_dict, cache, data, call_type)
        with _as_http_errors():
            if call_type not in _DIALECTS:
                raise UnguardedRoute(f"the call type {call_type} is not guarded, and could carry unchecked text")
            exchange = await self._judge(_DIALECTS[call_type], data, user_api_key_dict.api_key)
        if not exchange.decision.allowed:
            raise self._refusal(exchange, data)
        if len(exchange.decision.messages) != len(exchange.question.items):
            data[exchange.dialect.HISTORY] = exchange.decision.messages
        if exchange.stored or checks_answers:
            self._in_flight[data["litellm_logging_obj"]] = exchange
        return data

    async def async_post_call_success_hook(self, data: Json, user_api_key_dict: Any, response: Any) -> Any:
        if isinstance(response, BaseModel | dict) and (exchange := self._exchange_of(data)):
            whole = _plain(response)
            await self._finish(exchange, whole, exchange.dialect.answer(whole))
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncGenerator[Any, None]:
        exchange = self._exchange_of(request_data)
        if exchange and self._service.warden.policy.check_answers:
            chunks = [chunk async for chunk in response]
            await self._finish(exchange, *_assembled(exchange, _events(chunks)))
            for chunk in chunks:
                yield chunk
            return
        async for chunk in response:
            if exchange and getattr(chunk, "type", None) in ("response.completed", "response.incomplete"):
                await self._finish(exchange, _plain(chunk)["response"], ())
            yield chunk

    async def _judge(self, dialect: Dialect, data: Json, key_hash: str | None) -> Exchange:
        self._service.start()
        started, headers = time.perf_counter(), member(data.get("proxy_server_request"), "headers")
        caller = caller_of(key_hash, headers, data, responses.conversation(data) if dialect is responses else None)
        question = question_of(self._service, dialect, {}, data)._replace(caller=caller)
        decision = await self._service.judge(dialect.NAME, question, started)
        if decision.failure:
            raise decision.failure
        body = {key: value for key, value in data.items() if key in _READ_LATER}
        return Exchange(self._service, dialect, body, question, decision)

    def _exchange_of(self, data: Json) -> Exchange | None:
        logging = data.get("litellm_logging_obj")
        return self._in_flight.get(logging) if logging else None

    async def _finish(self, exchange: Exchange, response: Json, answer: Sequence[Message]) -> None:
        with _as_http_errors():
            allowed = not self._service.warden.policy.check_answers or await exchange.check_answer(answer, last=True)
            await exchange.remember(response)
        if not allowed:
            raise HTTPException(400, exchange.decision.refusal)

    def _refusal(self, exchange: Exchange, data: Json) -> Exception:
        """Only for chat can LiteLLM make a valid answer of a refusal, streamed and not."""
        text = str(exchange.decision.refusal)
        if exchange.dialect is chat:
            return ModifyResponseException(text, str(data.get("model")), data, self.guardrail_name)
        return HTTPException(400, text)


@contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except WatchmanError as error:
        raise HTTPException(error.status, str(error)) from None


def _plain(value: Any) -> Json:
    return value.model_dump(mode="json", warnings=False) if isinstance(value, BaseModel) else dict(value)


def _events(chunks: Iterable[Any]) -> Iterator[Json]:
    """LiteLLM streams objects, but for Anthropic's API, which it streams as bytes."""
    parser = sse.Parser()
    for chunk in chunks:
        if isinstance(chunk, bytes | str):
            events = parser.feed(chunk if isinstance(chunk, bytes) else chunk.encode())
            yield from (msgspec.json.decode(event.data) for event in events if event.data.startswith(b"{"))
        else:
            yield _plain(chunk)


def _assembled(exchange: Exchange, events: Iterable[Json]) -> tuple[Json, list[Message]]:
    """The stored response, if the stream brings one, and all of the stream's text."""
    stream, channels, response = exchange.dialect.stream(exchange.body, ""), defaultdict[str, list[str]](list), Json()
    for event in events:
        response = event.get("response") or response
        for channel, text in stream.text(event):
            channels[channel].append(text)
    return response, [read_content("".join(texts), "assistant") for texts in channels.values()]
