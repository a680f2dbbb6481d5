"""Calls to chat models, and the one place that imports litellm."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec

from watchman_guard.classifiers.remote import Remote, bearer, read_key
from watchman_guard.classifiers.usage import Usage
from watchman_guard.core import specs
from watchman_guard.errors import ClassifierError, ConfigError

# Without these, importing litellm fetches two files from the network and reads the `.env` of the working directory.
_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}


@cache
def load_litellm() -> Any:
    """The litellm module, made quiet. Importing it takes seconds, so call this at start-up and not in a request."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        import litellm
    except ImportError:
        raise ConfigError("this provider needs litellm: install watchman-guard with its `litellm` extra") from None
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    logging.getLogger("LiteLLM").disabled = True  # Its records quote requests and providers' errors.
    return litellm


class Alternative(msgspec.Struct):
    token: str
    logprob: float


class Token(msgspec.Struct):
    token: str
    top_logprobs: list[Alternative] | None = None


class Completion(NamedTuple):
    text: str
    finish_reason: str | None = None
    tokens: Sequence[Token] = ()
    """Filled where `logprobs` were asked for and the server gives them."""


class _Logprobs(msgspec.Struct):
    content: list[Token] | None = None


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Counts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Answer(msgspec.Struct):
    choices: list[_Choice]
    usage: _Counts | None = None


class ChatModel:
    """A chat model under `Remote`'s limits. Every failure is a ClassifierError that quotes neither prompt nor key.

    An OpenAI-compatible server needs no translation, so it is called directly, without litellm's import and overhead.
    """

    def __init__(self, spec: specs.Model) -> None:
        self._spec = spec
        self._key = read_key(spec.api_key_env)
        self._remote = Remote(f"the model {spec.model}", spec)
        self.unreadable = self._remote.unreadable
        self._litellm = None if spec.url and not spec.provider else load_litellm()
        self._name = f"{spec.provider}/{spec.model}" if spec.provider else spec.model
        if self._litellm and not _is_known(self._litellm, self._name):
            raise ConfigError(
                f"litellm knows no provider for the model {self._name!r}. Write it as PROVIDER/MODEL, "
                "or give the `url` of an OpenAI-compatible server"
            )

    async def complete(self, messages: Sequence[Mapping[str, str]], **params: Any) -> Completion:
        """`params` are fields of OpenAI's chat API. The spec's own take precedence."""
        fields = {name: value for name, value in (params | self._spec.params).items() if value is not None}
        fields |= {"model": self._name, "messages": list(messages)}
        if self._litellm:
            body, cost = await self._remote.call(lambda: self._translate(self._litellm, fields))
        else:
            url = f"{self._spec.url}".rstrip("/") + "/chat/completions"
            body, cost = await self._remote.post(url, fields, bearer(self._key)), 0.0
        try:
            answer = msgspec.convert(body, _Answer)
            choice = answer.choices[0]
        except (msgspec.ValidationError, IndexError):
            raise self.unreadable("a chat completion") from None
        counts = answer.usage or _Counts()
        self._remote.charge(counts.prompt_tokens or 0, counts.completion_tokens or 0, cost)
        tokens = choice.logprobs.content if choice.logprobs else None
        return Completion(choice.message.content or "", choice.finish_reason, tokens or ())

    def usage(self) -> Usage:
        return self._remote.usage()

    async def aclose(self) -> None:
        await self._remote.aclose()

    async def _translate(self, litellm: Any, fields: dict[str, Any]) -> tuple[Any, float]:
        settings = {"api_base": self._spec.url, "api_key": self._key, "max_retries": 0, "drop_params": True}
        try:
            response = await litellm.acompletion(**(fields | settings))
        except Exception as error:
            if isinstance(status := getattr(error, "status_code", None), int):
                raise self._remote.failure(status) from None
            raise ClassifierError(f"{self._remote.name} failed with {type(error).__name__}") from None
        return response.model_dump(warnings=False), response._hidden_params.get("response_cost") or 0.0


def _is_known(litellm: Any, model: str) -> bool:
    """Not `get_llm_provider`, which signs in to some providers."""
    return model.partition("/")[0] in litellm.provider_list or model in litellm.model_cost
