"""Running one compiled encoder."""

import ctypes
import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from watchman_guard.classifiers.embedded.backbones import POSITIONS, Backbone
from watchman_guard.classifiers.embedded.cache import encoder_folder, vocabulary_folder
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.classifiers.embedded.tokens import Ids, tokenizer
from watchman_guard.core.state import Vector

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import. Without it, ONNX Runtime reports to its maker.
import onnxruntime

_RESIDENT_BYTES = 20_000_000
_CUDA = "CUDAExecutionProvider"

T = TypeVar("T")


class Encoder:
    """Compiled when it is made, but loaded when first used: English traffic never pays for the larger one."""

    def __init__(self, backbone: Backbone, adapter: Tensors) -> None:
        self._on_gpu = _CUDA in onnxruntime.get_available_providers()
        shared, self._folder = vocabulary_folder(backbone), encoder_folder(backbone, adapter, not self._on_gpu)
        self._words = _Table(shared / "words.npy")
        self._scales = np.load(shared / "scales.npy")[:, None]
        self._cues = _Lazy(lambda: _Table(self._folder / "cues.npy"))
        self._tokenizer = _Lazy(lambda: tokenizer(shared / backbone.vocabulary))
        self._session = _Lazy(self._start)

    def tokenize(self, text: str) -> Ids:
        return self._tokenizer()(text)

    def cues(self, ids: Ids) -> Vector:
        """Features of the words alone, from 0 to 1: each one's maximum, then each one's mean. They cost little."""
        rows = self._cues().rows(ids)
        pooled: Vector = np.concatenate([rows.max(axis=0), rows.sum(axis=0, dtype=np.float32) / len(ids)]) / 255
        return pooled

    def embed(self, ids: Ids) -> Vector:
        if len(ids) > POSITIONS:  # Only where a tokenizer splits characters up: a window has fewer than this.
            halves = self.embed(ids[: len(ids) // 2]) + self.embed(ids[len(ids) // 2 :])
            return halves / np.float32(np.linalg.norm(halves))
        words = self._words.rows(ids) * self._scales[ids]
        embedding: Vector = self._session().run(None, {"words": words[None]})[0][0]
        return embedding

    def _start(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Passages run side by side instead.
        # The graph is fused already. The one fusion left, SkipLayerNormalization, is slower than its parts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # It would keep a plan for every length of passage.
        options.enable_cpu_mem_arena = False
        providers = [_CUDA] * self._on_gpu + ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(self._folder / "encoder.onnx", options, providers)


class _Table:
    """A row for each token. It is mapped from disk, so that workers share it."""

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r")
        self._rows = np.asarray(mapped)
        self._too_large = mapped.base if mapped.nbytes > _RESIDENT_BYTES and sys.platform == "linux" else None

    def rows(self, ids: Ids) -> NDArray[np.integer]:
        rows: NDArray[np.integer] = self._rows[ids]
        if self._too_large is not None:  # Each row that is read maps its neighbours too, and soon the whole table.
            self._too_large.madvise(mmap.MADV_DONTNEED)
        return rows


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
                    _return_freed_memory()
        return self._value


def _return_freed_memory() -> None:
    """Loading frees tens of megabytes, which glibc would keep."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
