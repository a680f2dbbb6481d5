"""Turning a backbone and an adapter into the files that are served.

cache.py runs this in a process of its own, so that the gigabyte that it works in does not stay with a server.
"""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from watchman_guard.classifiers.embedded.backbones import Backbone
from watchman_guard.classifiers.embedded.graph import encoder_graph, quantise_rows
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.errors import WatchmanError

WORDS = "embeddings.word_embeddings.weight"


def write_vocabulary(folder: Path, backbone: Backbone) -> None:
    """What every model on this backbone shares: the tokenizer, and the word embeddings in eight bits."""
    shutil.copyfile(backbone.fetch(backbone.vocabulary), folder / backbone.vocabulary)
    words, scales = quantise_rows(load_file(backbone.fetch("model.safetensors"))[WORDS], 127)
    np.save(folder / "words.npy", words)
    np.save(folder / "scales.npy", scales)


def write_encoder(folder: Path, backbone: Backbone, adapter: Tensors, quantised: bool) -> None:
    """The graph with the adapter merged in, and each token's features for the first pass."""
    weights = load_file(backbone.fetch("model.safetensors"))
    for name in [name.removesuffix(".lora_A") for name in adapter if name.endswith(".lora_A")]:
        weights[f"{name}.weight"] = weights[f"{name}.weight"] + adapter[f"{name}.lora_B"] @ adapter[f"{name}.lora_A"]
    (folder / "encoder.onnx").write_bytes(encoder_graph(weights, backbone, quantised))
    if "cues.weight" in adapter:
        features = np.clip(weights[WORDS] @ adapter["cues.weight"].T + adapter["cues.bias"], 0, 1)
        np.save(folder / "cues.npy", np.rint(features * 255).astype(np.uint8))


if __name__ == "__main__":
    step, arguments = pickle.load(sys.stdin.buffer)  # From our parent process alone.
    try:
        write = write_vocabulary if step == "vocabulary" else write_encoder
        write(*arguments)
    except (WatchmanError, OSError) as error:
        sys.exit(str(error))
