"""From an embedding to evidence, and from joined evidence to risk."""

import math
from typing import Protocol

import numpy as np

from watchman_guard.classifiers.embedded.backbones import BACKBONES, Backbone
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.core.state import Vector

_REVIEWER_SHARE = 0.6


class Head(Protocol):
    """More evidence never lowers the risk."""

    width: int

    def evidence(self, backbone: Backbone, embedding: Vector) -> Vector: ...

    def risk(self, evidence: Vector) -> float: ...

    def category(self, evidence: Vector) -> str: ...


class NetworkHead:
    """The evidence has an element for each category of harm, and holds the passage's risk at the likeliest one."""

    def __init__(self, model: Model) -> None:
        self._layers = {backbone: model.part(f"{backbone.name}.head") for backbone in BACKBONES}
        self._categories = model.about.categories
        self.width = len(self._categories)

    def evidence(self, backbone: Backbone, embedding: Vector) -> Vector:
        layers = self._layers[backbone]
        # Row by row: a matrix product of this size would wake the BLAS library's threads.
        half = (np.vecdot(layers["hidden.weight"], embedding) + layers["hidden.bias"]) / 2
        score = (half + half * np.tanh(half)) @ layers["risk.weight"] + layers["risk.bias"][0]  # After a SiLU.
        evidence = np.zeros(self.width, np.float32)
        evidence[np.vecdot(layers["category.weight"], embedding).argmax()] = sigmoid(score)
        return evidence

    def risk(self, evidence: Vector) -> float:
        return float(evidence.max())

    def category(self, evidence: Vector) -> str:
        return self._categories[evidence.argmax()]


def reviewed(own: Vector, english: Vector) -> Vector:
    """What the reviewer's head reads: its encoder's embedding and the English one's, together of unit length."""
    return np.concatenate([own * math.sqrt(_REVIEWER_SHARE), english * math.sqrt(1 - _REVIEWER_SHARE)], axis=-1)


def sigmoid(value: float) -> float:
    return 0.5 + 0.5 * math.tanh(value / 2)


def log_odds(risk: float) -> float:
    return math.log((risk + 1e-9) / (1 - risk + 1e-9))
