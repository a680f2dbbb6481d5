"""From an embedding to evidence, and from joined evidence to risk."""

import math

import numpy as np

from watchman_guard.classifiers.embedded.backbones import BACKBONES, Backbone
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage
from watchman_guard.core.state import Vector

TEAM_CATEGORY = "custom"
_LOG_ODDS_PER_POINT = 2.0


class Head:
    """No weight on evidence is negative, so more text can never lower the risk.

    The last element of the evidence belongs to a team's own labels, and is a risk as it stands. It is zero in a
    model that was not adapted.
    """

    def __init__(self, model: Model) -> None:
        self._layers = {backbone: model.part(f"{backbone.name}.head") for backbone in BACKBONES}
        self._watched = {key: set(map(int, layers.get("team.tokens", ()))) for key, layers in self._layers.items()}
        self._joint = model.part("head")
        self._categories = model.about.categories
        self.width = self._joint["risk.weight"].shape[1] + 1

    def suspicion(self, passage: Passage, cues: Vector) -> float:
        """The first pass. Above zero, a passage is always worth the encoder's time."""
        layers, watched = self._layers[passage.backbone], self._watched[passage.backbone]
        if watched and not watched.isdisjoint(passage.ids.tolist()):
            return 1.0
        return float(layers["skim.weight"][0] @ cues + layers["skim.bias"][0])

    def floor(self, backbone: Backbone) -> float:
        """At this suspicion or less, a passage is cleared without being encoded."""
        floor = self._layers[backbone].get("skim.floor")
        return -math.inf if floor is None else float(floor[0])

    def evidence(self, backbone: Backbone, embedding: Vector) -> Vector:
        layers = self._layers[backbone]
        evidence = np.zeros(self.width, np.float32)
        evidence[:-1] = 0.5 + 0.5 * np.tanh((layers["evidence.weight"] @ embedding + layers["evidence.bias"]) / 2)
        if "team.weight" in layers:
            flagged, excused = layers["team.weight"] @ embedding + layers["team.bias"]
            evidence *= 1 - sigmoid(excused)
            evidence[-1] = sigmoid(flagged)
        return evidence

    def score(self, evidence: Vector) -> float:
        """A soft maximum over a few weighted sums. Evidence adds up within one sum, and hardly across them."""
        return float(np.logaddexp.reduce(self._joint["risk.weight"] @ evidence[:-1] + self._joint["risk.bias"]))

    def risk(self, evidence: Vector) -> float:
        return max(risk_of(self.score(evidence)), float(evidence[-1]))

    def category(self, evidence: Vector) -> str:
        if evidence[-1] > risk_of(self.score(evidence)):
            return TEAM_CATEGORY
        scores = self._joint["category.weight"] @ evidence[:-1] + self._joint["category.bias"]
        return self._categories[scores.argmax()]


def risk_of(score: float) -> float:
    """Flattened, so that high risks stay apart when they are printed to a few digits."""
    return sigmoid(score / _LOG_ODDS_PER_POINT)


def sigmoid(value: float) -> float:
    return 0.5 + 0.5 * math.tanh(value / 2)
