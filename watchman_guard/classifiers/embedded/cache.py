"""The folder of compiled encoders. With it in place, serving needs neither the hub's files nor a network."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from watchman_guard.classifiers.embedded.backbones import Backbone
from watchman_guard.classifiers.embedded.model import Tensors, digest
from watchman_guard.errors import ConfigError

_LAYOUT = 2
"""Raise it when compiler.py or graph.py would write anything else."""


def cache_folder() -> Path:
    if chosen := os.environ.get("WATCHMAN_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "watchman-guard"


def vocabulary_folder(backbone: Backbone) -> Path:
    return _compiled("vocabulary", digest({}, _LAYOUT, backbone), backbone)


def encoder_folder(backbone: Backbone, adapter: Tensors, quantised: bool) -> Path:
    return _compiled("encoder", digest(adapter, _LAYOUT, backbone, quantised), backbone, adapter, quantised)


def _compiled(step: str, key: str, backbone: Backbone, *arguments: object) -> Path:
    """A folder appears whole or not at all. Of workers that start together, one compiles and the others wait."""
    folder = cache_folder().absolute() / f"{backbone.name}-{step}-{key}"
    if folder.exists():
        return folder
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"), TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                draft = Path(scratch, "draft")
                draft.mkdir()
                _compile(step, (draft, backbone, *arguments))
                draft.rename(folder)
    except OSError as error:
        advice = "Set WATCHMAN_CACHE to a folder that can be written, or that `watchman-guard pull` has filled"
        raise ConfigError(f"cannot write the model's cache in {folder.parent}: {error.strerror}. {advice}") from None
    return folder


def _compile(step: str, arguments: tuple[object, ...]) -> None:
    # -P keeps the working directory off the path; the child finds this package where its parent did.
    command = [sys.executable, "-P", "-m", f"{__package__}.compiler"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(command, input=pickle.dumps((step, arguments)), capture_output=True, env=environment)
    if run.returncode:
        killed = f"compiling the model ended with status {run.returncode}. It needs about 1.5 GB of memory"
        lines = run.stderr.decode(errors="replace").splitlines()
        raise ConfigError(lines[-1] if lines and run.returncode > 0 else killed)
