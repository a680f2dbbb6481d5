"""The file that `serve --upstreams` reads."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watchman_guard.core.config import Misplaced, Section, Version, load_yaml
from watchman_guard.core.specs import Text
from watchman_guard.errors import ConfigError
from watchman_guard.proxy.relay import parse_upstream

Provider = Literal["openai", "anthropic", "bedrock", "vertex", "ollama"]

_CLOUDS = ("bedrock", "vertex")
_ONLY_FOR = {"region": _CLOUDS, "project": ("vertex",), "pass_key": ("openai", "anthropic")}
_NEEDED_BY = {"url": ("openai",), "region": _CLOUDS, "project": ("vertex",)}


def _checked_url(url: str) -> str:
    try:
        parse_upstream(url)
    except ConfigError:
        raise ValueError("this must be an http or https base URL, with no password in it") from None
    return url.rstrip("/")


def _set_variable(name: str) -> str:
    if not os.environ.get(name, "").strip():  # The name is not quoted, in case a key was pasted in its place.
        raise ValueError("this must name an environment variable that holds the key, and no such variable is set")
    return name


class Upstream(Section):
    models: Annotated[
        tuple[Text, ...], Field(min_length=1), BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ]
    """The names that it answers to. `*` and `?` are wildcards."""
    provider: Provider = "openai"
    """`openai` is any server that speaks the client's own API, and gets its bytes. The others are translated for."""
    url: Annotated[Text, AfterValidator(_checked_url)] | None = None
    model: Text | None = None
    """The upstream's name for the model. Left out, the caller's."""
    api_key_env: Annotated[Text, AfterValidator(_set_variable)] | None = None
    """The environment variable that holds the upstream's key."""
    pass_key: bool = False
    """Send it the caller's own key."""
    region: Text | None = None
    project: Text | None = None

    @model_validator(mode="after")
    def _suits_its_provider(self) -> Self:
        for field, providers in _ONLY_FOR.items():
            if getattr(self, field) and self.provider not in providers:
                raise Misplaced(f"this is only for the provider {' or '.join(providers)}", field)
        for field, providers in _NEEDED_BY.items():
            if self.provider in providers and not getattr(self, field):
                raise ValueError(f"the provider {self.provider} needs `{field}`")
        if self.pass_key and self.api_key_env:
            raise Misplaced("give `api_key_env` or `pass_key`, not both", "pass_key")
        if self.provider == "anthropic" and not (self.pass_key or self.api_key_env):
            raise ValueError("the provider anthropic needs `api_key_env`, or `pass_key: true`")
        return self

    @property
    def key(self) -> str | None:
        return self.api_key_env and os.environ[self.api_key_env].strip()

    @property
    def holds_credentials(self) -> bool:
        """The clouds' libraries find credentials by themselves."""
        return self.api_key_env is not None or self.provider in _CLOUDS

    @property
    def exact_names(self) -> list[str]:
        return [name for name in self.models if not set(name) & set("*?[")]

    def serves(self, model: str) -> bool:
        return any(model == pattern or fnmatchcase(model, pattern) for pattern in self.models)


class UpstreamsFile(Section):
    version: Version = 1
    """The version of this file format."""
    upstreams: Annotated[list[Upstream], Field(min_length=1)]
    """A request goes to the first that serves its model."""

    @model_validator(mode="after")
    def _hides_no_name(self) -> Self:
        for index, upstream in enumerate(self.upstreams):
            for name in upstream.models:
                if any(earlier.serves(name) for earlier in self.upstreams[:index]):
                    raise Misplaced(f"an earlier upstream takes {name!r}: move this one up", "upstreams", index)
        return self


def load_upstreams(path: Path, *, has_proxy_keys: bool) -> list[Upstream]:
    upstreams = load_yaml(path, UpstreamsFile).upstreams
    if has_proxy_keys and any(each.pass_key for each in upstreams):
        raise ConfigError(f"{path}: with --proxy-key, callers send the proxy's key, which `pass_key` would give away")
    if not has_proxy_keys and any(each.holds_credentials for each in upstreams):
        raise ConfigError(f"{path} needs --proxy-key: without one, anybody could spend its providers' credentials")
    return upstreams
