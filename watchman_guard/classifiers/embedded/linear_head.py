"""The head of a model at format 1, which teams may have stored."""

import numpy as np

from watchman_guard.classifiers.embedded.backbones import SCREENS, Backbone
from watchman_guard.classifiers.embedded.head import sigmoid
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.core.state import Vector


class LinearHead:
    """The risk is a soft maximum over a few sums of the evidence, none of which has a negative weight."""

    def __init__(self, model: Model) -> None:
        self._layers = {backbone: model.part(f"{backbone.name}.head.evidence") for backbone in SCREENS}
        self._joint = model.part("head")
        self._categories = model.about.categories
        self.width: int = self._joint["risk.weight"].shape[1]

    def evidence(self, backbone: Backbone, embedding: Vector) -> Vector:
        layer = self._layers[backbone]
        return np.asarray(0.5 + 0.5 * np.tanh((layer["weight"] @ embedding + layer["bias"]) / 2), np.float32)

    def risk(self, evidence: Vector) -> float:
        return sigmoid(np.logaddexp.reduce(self._joint["risk.weight"] @ evidence + self._joint["risk.bias"]) / 2)

    def category(self, evidence: Vector) -> str:
        return self._categories[(self._joint["category.weight"] @ evidence + self._joint["category.bias"]).argmax()]
