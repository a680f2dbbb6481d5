"""The options of `serve`, in a form that reaches its worker processes."""

from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from watchman_guard.errors import ConfigError

VARIABLE = "_WATCHMAN_SETTINGS"


class Settings(BaseModel, frozen=True):
    upstream: str | None = None
    upstreams: Path | None = None
    defender: Path | None = None
    upstream_key: str | None = None
    proxy_keys: tuple[str, ...] = ()
    policy: Path | None = None
    store: str | None = None
    record: Path | None = None

    def check(self) -> None:
        if sum(source is not None for source in (self.upstream, self.upstreams, self.defender)) > 1:
            raise ConfigError("give only one of --upstream, --upstreams and --defender")
        if self.upstream_key and self.upstreams:
            raise ConfigError("with --upstreams, name each upstream's key in the file, under `api_key_env`")
        if not all(key.strip() for key in self.proxy_keys):
            raise ConfigError("a --proxy-key is empty, which would let in callers who send none")
        if self.upstream_key and not self.proxy_keys:
            raise ConfigError("--upstream-key needs --proxy-key: without one, anybody could spend the upstream's key")

    def describe_upstream(self) -> str:
        if self.upstream is not None:
            return f"the upstream at {urlsplit(self.upstream).hostname}"
        return str(self.upstreams or self.defender or "a built-in stand-in (name a model with --upstream)")
