"""All that a run needs to carry on, in one file that is replaced whole."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.bipolicy import Adapter
from watchman_guard.training.selfplay.config import SelfPlayConfig

FORMAT = 1

# With any of these changed, the weights would not fit, or held-out seeds could be ones that were trained on.
_FIXED = {"base", "revision", "game", "held_out", "lora", "seed", "warm_start"}


@dataclass
class Checkpoint:
    """No random state is kept: every draw is seeded by the run's seed and the step."""

    config: dict[str, Any]
    adapters: dict[str, Adapter] = field(default_factory=dict)
    optimizers: dict[str, dict[str, Any]] = field(default_factory=dict)
    before_self_play: Adapter = field(default_factory=dict)
    """The defender as the warm start left it."""
    multiplier: float = 0.0
    curves: list[dict[str, float]] = field(default_factory=list)
    format: int = FORMAT

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".partial")
        torch.save(vars(self), draft)
        draft.replace(path)


def load_checkpoint(path: Path, config: SelfPlayConfig) -> Checkpoint:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        version = content["format"]
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
        raise ConfigError(f"{path} is not a self-play checkpoint. Restore it, or train in another folder") from None
    if version > FORMAT:
        raise ConfigError(f"a later release wrote {path} (format {version}). Upgrade watchman-guard")
    saved = Checkpoint(**content)
    now = config.model_dump(mode="json")
    if changed := sorted(key for key in _FIXED if saved.config[key] != now[key]):
        raise ConfigError(f"{path} was trained with another {', '.join(changed)}. Undo that, or use another folder")
    saved.config = now
    return saved
