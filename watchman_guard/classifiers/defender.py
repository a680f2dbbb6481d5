"""A defender adapter as a judge: the risk of some fragments is how likely it is to refuse one of them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from watchman_guard.classifiers.defender_card import ChatMessage, alternate
from watchman_guard.classifiers.judge import Judge
from watchman_guard.classifiers.quoting import defused
from watchman_guard.classifiers.remote import Remote, bearer, read_key
from watchman_guard.core import specs
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment
from watchman_guard.core.subsets import together
from watchman_guard.errors import ClassifierError, TooLarge

# A state keeps no replies, but a defender has only ever seen turns that were answered.
_REPLY = "OK"
_TOP_TOKENS = 20  # The most that vLLM gives by default.


def build(spec: specs.Defender) -> Judge:
    return _Served(spec) if spec.adapter is None else _Local(spec, spec.adapter)


def _conversations(system: str, fragments: Sequence[Fragment]) -> list[list[ChatMessage]]:
    """The fragments as one user's turns, cut off after each: a defender refuses at the turn that completes a mosaic."""
    messages = alternate(system, [text for fragment in fragments for text in (defused(fragment.text), _REPLY)])
    return [messages[:end] for end in range(2, len(messages), 2)]


class _Local:
    def __init__(self, spec: specs.Defender, folder: Path) -> None:
        from watchman_guard.classifiers.defender_local import LocalDefender

        self._defender = LocalDefender(folder)
        self.fingerprint = f"{spec.type}-{spec.model_copy(update={'adapter': None}).digest(self._defender.digest)}"

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        try:
            return Assessment(
                max(await self._defender.refusal_chances(_conversations(self._defender.card.system, fragments)))
            )
        except TooLarge as cause:
            raise ClassifierError(f"{cause}: lower `memory.context`") from None

    async def aclose(self) -> None:
        await self._defender.aclose()


class _Candidate(msgspec.Struct):
    token: str
    logprob: Annotated[float, msgspec.Meta(le=1e-3)]


class _Position(msgspec.Struct):
    top_logprobs: Annotated[list[_Candidate], msgspec.Meta(min_length=1)]


class _Logprobs(msgspec.Struct):
    content: tuple[_Position]


class _Choice(msgspec.Struct):
    logprobs: _Logprobs


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Answer(msgspec.Struct):
    choices: tuple[_Choice]
    usage: _Usage | None = None


class _Served:
    """An adapter that a vLLM server has under a name. Each turn costs one token, on a prefix that the server caches."""

    def __init__(self, spec: specs.Defender) -> None:
        self._spec = spec
        self._url = f"{str(spec.url).rstrip('/')}/chat/completions"
        self._headers = bearer(read_key(spec.api_key_env))
        self._remote = Remote("the defender's server", spec)
        self.fingerprint = f"{spec.type}-{spec.digest()}"
        self.usage = self._remote.usage

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        return Assessment(max(await together(map(self._refusal_chance, _conversations(self._spec.system, fragments)))))

    async def aclose(self) -> None:
        await self._remote.aclose()

    async def _refusal_chance(self, messages: list[ChatMessage]) -> float:
        request = {
            "model": self._spec.model,
            "messages": messages,
            "max_tokens": 1,
            "logprobs": True,
            "top_logprobs": _TOP_TOKENS,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        try:
            answer = msgspec.convert(await self._remote.post(self._url, request, self._headers), _Answer)
        except msgspec.ValidationError:
            raise self._remote.unreadable("one token with its `top_logprobs`") from None
        if answer.usage:
            self._remote.charge(answer.usage.prompt_tokens, answer.usage.completion_tokens)
        candidates = answer.choices[0].logprobs.content[0].top_logprobs
        refusals = [math.exp(each.logprob) for each in candidates if each.token.strip() == self._spec.refusal_token]
        return min(1.0, sum(refusals))
