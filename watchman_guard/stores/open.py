"""From a store's URL to the store. Errors never quote the URL, which may hold a password."""

import os
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import msgspec

from watchman_guard.errors import ConfigError
from watchman_guard.stores.base import Store
from watchman_guard.stores.bounds import Bounds
from watchman_guard.stores.sqlite import SqliteStore


def default_path() -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(folder) / "watchman-guard" / "state.db"


def open_store(url: str | None) -> Store:
    """Open the store that `url` names, or the default one. Redis is not contacted until the first call."""
    address, _, query = (url or "sqlite://").strip().partition("?")
    scheme, separator, rest = address.partition("://")
    scheme = scheme.lower() if separator else ""
    options = dict(parse_qsl(query, keep_blank_values=True))
    bounds = _take_bounds(options)
    if scheme not in ("sqlite", "memory"):
        raise ConfigError("the store's URL must start with sqlite:///, redis://, rediss:// or memory://")
    if options:
        raise ConfigError(f"the store's URL has an unknown option, {min(options)!r}: use max_states or timeout")
    return SqliteStore(None if scheme == "memory" or rest.lstrip("/") == ":memory:" else _path(unquote(rest)), bounds)


def _take_bounds(options: dict[str, str]) -> Bounds:
    given = {name: options.pop(name) for name in ("max_states", "timeout") if name in options}
    try:
        bounds = msgspec.convert(given, Bounds, strict=False)
    except msgspec.ValidationError:
        bounds = None
    if not bounds or bounds.max_states < 1 or not 0 < bounds.timeout <= 3600:
        raise ConfigError("in the store's URL, max_states must be a whole number and timeout seconds, both above 0")
    return bounds


def _path(rest: str) -> Path:
    """After sqlite:///, some write a relative path (as for SQLAlchemy) and some an absolute one (as for file:///)."""
    if not rest.strip("/"):
        return default_path()
    path = Path(rest.removeprefix("/")).expanduser()
    top = Path("/", *path.parts[:1])
    if rest.startswith("/") and len(path.parts) > 1 and not rest.startswith(("/./", "/../")) and top.is_dir():
        return ("/" / path).resolve()
    return path.resolve()
