"""From a store's URL to the store. Errors never quote the URL, which may hold a password."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import msgspec

from watchman_guard.errors import ConfigError
from watchman_guard.stores.base import Store
from watchman_guard.stores.bounds import Bounds
from watchman_guard.stores.sqlite import SqliteStore

_REDIS = re.compile(r"(?:redis|valkey)(?P<tls>s?)(?:\+(?P<mode>cluster|sentinel))?")
_BOUNDS = ("max_states", "timeout")


def default_path() -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(folder) / "watchman-guard" / "state.db"


def open_store(url: str | None, *, create: bool = True) -> Store:
    """Open the store that `url` names, or the default one. Redis is not contacted until the first call."""
    scheme, separator, rest = (url or "sqlite://").strip().partition("://")
    scheme = scheme.lower() if separator else ""
    if redis := _REDIS.fullmatch(scheme):
        return _open_redis(redis, rest)
    if scheme not in ("sqlite", "memory"):
        raise ConfigError(
            "the store's URL must start with sqlite:///, redis://, rediss://, redis+sentinel://, redis+cluster:// "
            "or memory://"
        )
    place, _, bounds = _split_options(rest, ())
    path = None if scheme == "memory" or place.lstrip("/") == ":memory:" else _path(place)
    if not create and not (path and os.path.exists(path)):
        raise ConfigError(f"there is no store at {path or 'memory://'}: give the --store that the proxy uses")
    return SqliteStore(path, bounds)


def _open_redis(scheme: re.Match[str], rest: str) -> Store:
    from watchman_guard.stores.redis import RedisStore
    from watchman_guard.stores.redis_client import OPTIONS, connect

    # The login is taken off first, so that a password with an unescaped / or ? cannot be mistaken for the host.
    login, _, rest = rest.rpartition("@")
    if re.search(r"\?\w+=", login):
        raise ConfigError("in the store's URL, write an @ in an option as %40, and a ? in a password as %3F")
    place, options, bounds = _split_options(rest, OPTIONS)
    if not re.fullmatch(r"[\w.:-]+", prefix := options.get("prefix", "watchman")):
        raise ConfigError("the prefix in the store's URL may hold only letters, digits and . : _ -")
    return RedisStore(connect(scheme, login, place, options, bounds.timeout), bounds, prefix)


def _split_options(rest: str, known: Sequence[str]) -> tuple[str, dict[str, str], Bounds]:
    place, _, query = rest.partition("?")
    options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    bounds = _take_bounds(options)
    if options.keys() - known:
        raise ConfigError(f"the store's URL has an unknown option: it takes {', '.join((*_BOUNDS, *known))}")
    return place, options, bounds


def _take_bounds(options: dict[str, str]) -> Bounds:
    given = {name: options.pop(name) for name in _BOUNDS if name in options}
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
    path = Path(unquote(rest).removeprefix("/")).expanduser()
    top = Path("/", *path.parts[:1])
    if rest.startswith("/") and len(path.parts) > 1 and not rest.startswith(("/./", "/../")) and top.is_dir():
        return ("/" / path).resolve()
    return path.resolve()
