"""An exported defender that a vLLM server has under a name."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from watchman_guard.classifiers.defender_card import ChatMessage
from watchman_guard.classifiers.remote import Remote, bearer, read_key
from watchman_guard.core import specs
from watchman_guard.core.subsets import together

ChoiceT = TypeVar("ChoiceT")

_TOP_TOKENS = 20  # The most that vLLM gives by default.


class _Candidate(msgspec.Struct):
    token: str
    logprob: Annotated[float, msgspec.Meta(le=1e-3)]


class _Position(msgspec.Struct):
    top_logprobs: Annotated[list[_Candidate], msgspec.Meta(min_length=1)]


class _Logprobs(msgspec.Struct):
    content: tuple[_Position]


class _Scored(msgspec.Struct):
    logprobs: _Logprobs


class _Message(msgspec.Struct):
    content: str


class _Written(msgspec.Struct):
    message: _Message


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Answer(msgspec.Struct, Generic[ChoiceT]):
    choices: tuple[ChoiceT]
    usage: _Usage | None = None


class ServedDefender:
    digest = ""

    def __init__(self, spec: specs.Defender) -> None:
        self._spec, self.system = spec, spec.system
        self._url = f"{str(spec.url).rstrip('/')}/chat/completions"
        self._headers = bearer(read_key(spec.api_key_env))
        self._remote = Remote("the defender's server", spec)
        self.usage = self._remote.usage

    async def opening(self, messages: Sequence[ChatMessage], tokens: int) -> str:
        return (await self._ask(_Answer[_Written], "a message", messages, max_tokens=tokens)).message.content

    async def refusal_chances(self, conversations: Sequence[Sequence[ChatMessage]]) -> list[float]:
        """Each costs one token, on a prefix that the server caches."""
        return await together(map(self._refusal_chance, conversations))

    async def aclose(self) -> None:
        await self._remote.aclose()

    async def _refusal_chance(self, messages: Sequence[ChatMessage]) -> float:
        fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": _TOP_TOKENS}
        choice = await self._ask(_Answer[_Scored], "one token with its `top_logprobs`", messages, **fields)
        candidates = choice.logprobs.content[0].top_logprobs
        refusals = [math.exp(each.logprob) for each in candidates if each.token.strip() == self._spec.refusal_token]
        return min(1.0, sum(refusals))

    async def _ask(
        self, shape: type[_Answer[ChoiceT]], expected: str, messages: Sequence[ChatMessage], **fields: Any
    ) -> ChoiceT:
        request = {"model": self._spec.model, "messages": messages, "temperature": 0, **fields}
        request["chat_template_kwargs"] = {"enable_thinking": False}
        try:
            answer = msgspec.convert(await self._remote.post(self._url, request, self._headers), shape)
        except msgspec.ValidationError:
            raise self._remote.unreadable(expected) from None
        if answer.usage:
            self._remote.charge(answer.usage.prompt_tokens, answer.usage.completion_tokens)
        return answer.choices[0]
