"""Write a policy with some keys changed, and its comments as they were."""

import io
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver

from watchman_guard.core.policy import Policy
from watchman_guard.errors import ConfigError, PolicyError


class _KeepingWords(VersionedResolver):
    """Policies read `True` as text, so it must not come back as `true`."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return self.DEFAULT_SCALAR_TAG if str(tag).endswith((":bool", ":timestamp")) else tag


def check_target(source: Path | None, target: Path, keys: Collection[str]) -> None:
    """Raises if `target` exists, and differs from `source` in anything but `keys`, which would then be lost."""
    if target.exists() and not _alike(target, source, keys):
        raise ConfigError(f"{target} holds another policy. Run that one with --policy, or write to another file")


def write_policy(source: Path | None, target: Path, changes: Mapping[str, Any]) -> None:
    """Lists in `changes` are added to. `target` is replaced in one step, because a proxy may be watching it."""
    check_target(source, target, {"measured", *(key for key in changes if key == "threshold")})
    real = target.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        draft.touch(0o600 if real.exists() else 0o666)
        draft.write_text(_edited(real if real.exists() else source, changes), encoding="utf-8")
        if not _alike(draft, real if real.exists() else source, changes):
            raise PolicyError(f"{target} would not mean what {source} does. Keep relative paths by writing beside it")
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise ConfigError(f"cannot write {target}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _alike(one: Path, other: Path | None, but: Collection[str]) -> bool:
    first, second = (Policy.load(path and path.resolve()).model_dump(exclude=set(but)) for path in (one, other))
    return first == second


def _edited(path: Path | None, changes: Mapping[str, Any]) -> str:
    yaml = YAML()
    yaml.Resolver = _KeepingWords
    yaml.preserve_quotes, yaml.width, yaml.default_flow_style = True, 4096, None
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        document = yaml.load(path.read_bytes() if path else "version: 1\n")
    except YAMLError:
        raise PolicyError(f"cannot edit {path}: it uses YAML that cannot be written back") from None
    _merge(document, changes)
    yaml.dump(document, edited := io.StringIO())
    return edited.getvalue()


def _merge(document: Any, changes: Mapping[str, Any]) -> None:
    """In place, because comments hang on the collections that they follow."""
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _merge(document[key], value)
        elif isinstance(value, list) and isinstance(document.get(key), list):
            document[key].extend(value)
        else:
            document[key] = value
