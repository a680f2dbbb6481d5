"""An upstream and a model's name, as the arguments that litellm takes."""

import re
from importlib.util import find_spec
from typing import Any

from lru import LRU

from watchman_guard.dialects.base import Json
from watchman_guard.errors import BadRequest, ConfigError, Unauthorized
from watchman_guard.llm import load_litellm
from watchman_guard.proxy.providers.config import Upstream

ANTHROPIC_URL = "https://api.anthropic.com"

_PREFIXES = {"anthropic": "anthropic", "bedrock": "bedrock/converse", "vertex": "vertex_ai", "ollama": "ollama_chat"}
_SIGNERS = {"bedrock": ("boto3", "boto3"), "vertex": ("google.auth", "google-auth")}
# litellm reads a slash as a route to another of the provider's services, and the clouds put the name in a URL.
_CLOUD_NAME = re.compile(r"\w[\w.:@-]{0,200}", re.ASCII)
_OLLAMA_NAME = re.compile(r"\w[\w.:@/-]{0,200}", re.ASCII)
_OLLAMA_MODEL = {"litellm_provider": "ollama_chat", "mode": "chat", "supports_function_calling": True}
_PLAIN_KEY = re.compile(r"[\w.-]+", re.ASCII)


def base_url(upstream: Upstream) -> str | None:
    """With or without the /v1 that OpenAI's SDK would want. The clouds' own follow from the region."""
    default = {"anthropic": ANTHROPIC_URL, "ollama": "http://127.0.0.1:11434"}.get(upstream.provider)
    return upstream.url.removesuffix("/v1") if upstream.url else default


class Arguments:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream, litellm = upstream, load_litellm()
        litellm.disable_hf_tokenizer_download = True  # It would fetch one to count a stream's tokens.
        module, package = _SIGNERS.get(upstream.provider, ("httpx", "httpx"))
        if not (find_spec(module.partition(".")[0]) and find_spec(module)):
            raise ConfigError(f"the provider {upstream.provider} needs {package}: pip install {package}")
        self._catalogue: dict[str, Any] = litellm.model_cost
        self._added: LRU[str, None] = LRU(256, lambda name, _: self._catalogue.pop(name, None))
        self._fixed: Json = {"api_base": base_url(upstream), "api_key": upstream.key, "timeout": 900, "no-log": True}
        self._fixed |= {"num_retries": 0, "max_retries": 0, "drop_params": True}
        match upstream.provider:
            case "bedrock":
                self._fixed["aws_region_name"] = upstream.region
            case "vertex":
                place = {"vertex_project": upstream.project, "vertex_location": upstream.region}
                self._fixed |= place | {"vertex_credentials": upstream.key, "api_key": None}
            case "ollama":  # Given no key, litellm would look for one in the environment.
                self._fixed["api_key"] = upstream.key or "ollama"

    def of(self, model: str, callers_key: str) -> Json:
        upstream, is_ollama = self._upstream, self._upstream.provider == "ollama"
        named_by_operator = upstream.model or model in upstream.exact_names
        if not (named_by_operator or (_OLLAMA_NAME if is_ollama else _CLOUD_NAME).fullmatch(model)):
            raise BadRequest("`model` is not a name that this provider could have")
        name = f"{_PREFIXES[upstream.provider]}/{upstream.model or model}"
        if is_ollama:
            self._make_known(name)
        if not upstream.pass_key:
            return self._fixed | {"model": name}
        if not _PLAIN_KEY.fullmatch(callers_key):
            raise Unauthorized("this model needs your own key for its provider, sent as the API key")
        return self._fixed | {"model": name, "api_key": callers_key}

    def _make_known(self, name: str) -> None:
        """litellm asks Ollama about a model that it does not know, and blocks every other request while it waits."""
        if name in self._added or name not in self._catalogue:
            self._added[name] = None
            self._catalogue[name] = dict(_OLLAMA_MODEL)
