"""A trained model as it is stored: one safetensors file, holding all but the pretrained backbones."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from watchman_guard.classifiers.embedded.backbones import BACKBONES
from watchman_guard.errors import ConfigError

FORMAT = 2
SHIPPED = Path(__file__).with_name("default.safetensors")
THRESHOLD = 0.5
"""Calibration moves the head's bias, so that the same risk means "refuse" under every model."""

Tensors = dict[str, NDArray[Any]]

_KEY = "watchman-guard"
_REVISIONS = {backbone.repository: backbone.revision for backbone in BACKBONES}


class About(msgspec.Struct, frozen=True):
    categories: list[str]
    user_threshold: float = THRESHOLD
    format: int = FORMAT
    backbones: dict[str, str] = msgspec.field(default_factory=_REVISIONS.copy)


@dataclass(frozen=True)
class Model:
    """docs/training.md lists the tensors."""

    about: About
    tensors: Tensors

    def part(self, prefix: str) -> Tensors:
        """The tensors under `prefix`, by the rest of their names, as float32."""
        return {
            name.removeprefix(f"{prefix}."): tensor.astype(np.float32)
            for name, tensor in self.tensors.items()
            if name.startswith(f"{prefix}.")
        }

    def without_floor(self) -> "Model":
        """A model that encodes every short message, as one must whose first pass has not learned all that it flags."""
        return Model(self.about, {name: tensor for name, tensor in self.tensors.items() if "skim.floor" not in name})

    def write(self, path: Path) -> None:
        """Write by renaming, so that a server that starts meanwhile reads the old model or the new, whole."""
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(save(tensors, {_KEY: msgspec.json.encode(self.about).decode()}))
        partial.replace(path)


def read_model(path: Path | None = None) -> Model:
    path = path or SHIPPED
    advice = "Give a file that `watchman-guard train` wrote"
    try:
        with safe_open(path, "numpy") as file:
            stored = (file.metadata() or {}).get(_KEY, "")
            if (version := msgspec.json.decode(stored, type=_Version).format) > FORMAT:
                raise ConfigError(f"{path} has model format {version}; this release reads up to {FORMAT}. Upgrade it")
            names = file.keys()
            model = Model(msgspec.json.decode(stored, type=About), {name: file.get_tensor(name) for name in names})
    except OSError as error:
        raise ConfigError(f"cannot read the model {path}: {error}. {advice}") from None
    except (SafetensorError, msgspec.DecodeError):
        raise ConfigError(f"{path} is not a Watchman Guard model, or is damaged. {advice}") from None
    if not model.about.backbones or not model.about.backbones.items() <= _REVISIONS.items():
        raise ConfigError(f"{path} was trained on other backbones than this release uses. Train it again")
    if not all(np.isfinite(tensor).all() for tensor in model.tensors.values()):
        raise ConfigError(f"{path} holds weights that are not numbers, as a diverged run leaves. Train it again")
    return model


def digest(tensors: Tensors, *context: object) -> str:
    hasher = sha256(repr(context).encode())
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(tensors[name].tobytes())
    return hasher.hexdigest()[:16]


class _Version(msgspec.Struct):
    format: int
