"""Running one compiled encoder."""

import os
from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

import numpy as np

from watchman_guard.classifiers.embedded.backbones import Backbone
from watchman_guard.classifiers.embedded.cache import encoder_folder, vocabulary_folder
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.classifiers.embedded.tokens import Ids, tokenizer
from watchman_guard.core.state import Vector

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import. Without it, ONNX Runtime reports to its maker.
import onnxruntime

_POSITIONS = 512
_CUDA = "CUDAExecutionProvider"

T = TypeVar("T")


class Encoder:
    """Compiled when it is made, but loaded when first used: English traffic never pays for the larger one."""

    def __init__(self, backbone: Backbone, adapter: Tensors) -> None:
        self._on_gpu = _CUDA in onnxruntime.get_available_providers()
        shared, self._folder = vocabulary_folder(backbone), encoder_folder(backbone, adapter, not self._on_gpu)
        # Mapped, so that only the rows in use take memory, and workers share them.
        self._words = np.asarray(np.load(shared / "words.npy", mmap_mode="r"))
        self._scales = np.load(shared / "scales.npy")[:, None]
        self._cues = _Lazy(lambda: np.asarray(np.load(self._folder / "cues.npy", mmap_mode="r")))
        self._tokenizer = _Lazy(lambda: tokenizer(shared / backbone.vocabulary))
        self._session = _Lazy(self._start)

    def tokenize(self, text: str) -> Ids:
        return self._tokenizer()(text)

    def cues(self, ids: Ids) -> Vector:
        """Features of the words alone, from 0 to 1, at a three-hundredth of the cost of `embed`."""
        strongest: Vector = self._cues()[ids].max(axis=0) / np.float32(255)
        return strongest

    def embed(self, ids: Ids) -> Vector:
        if len(ids) > _POSITIONS:  # Only where a tokenizer splits characters up: a window has fewer than this.
            halves = self.embed(ids[: len(ids) // 2]) + self.embed(ids[len(ids) // 2 :])
            return halves / np.float32(np.linalg.norm(halves))
        embedding: Vector = self._session().run(None, {"words": (self._words[ids] * self._scales[ids])[None]})[0][0]
        return embedding

    def _start(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Passages run side by side instead.
        # The graph is fused already. The one fusion left, SkipLayerNormalization, is slower than its parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # It would keep a plan for every length of passage.
        providers = [_CUDA] * self._on_gpu + ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(self._folder / "encoder.onnx", options, providers)


class _Lazy(Generic[T]):
    """Makes its value once, however many threads ask at the same time."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._value: T | None = None
        self._lock = Lock()

    def __call__(self) -> T:
        if self._value is None:
            with self._lock:
                if self._value is None:
                    self._value = self._make()
        return self._value
