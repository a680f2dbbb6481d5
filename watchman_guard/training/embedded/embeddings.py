"""Embedding training passages with the encoders that serve them, on every core."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from watchman_guard.classifiers.embedded.backbones import ENGLISH, REVIEWER, Backbone
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.lanes import usable_cores
from watchman_guard.classifiers.embedded.tokens import for_reviewer
from watchman_guard.core.state import Vector
from watchman_guard.training.embedded.routing import tokenize

T = TypeVar("T")


def embed(backbone: Backbone, texts: Sequence[str]) -> Vector:
    """A row for each text, from the backbone as published."""
    encoder = Encoder(backbone, {})

    def one(text: str) -> Vector:
        return encoder.embed(
            for_reviewer(tokenize(ENGLISH, text)) if backbone == REVIEWER else tokenize(backbone, text)
        )

    return np.array(in_parallel(one, texts, f"Embedding: {backbone.name}"))


def in_parallel(work: Callable[[str], T], texts: Sequence[str], description: str) -> list[T]:
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(with_progress(threads.map(work, texts), description, len(texts)))


def with_progress(steps: Iterable[T], description: str, total: int) -> Iterable[T]:
    return track(steps, description, total, console=Console(stderr=True), transient=True)
