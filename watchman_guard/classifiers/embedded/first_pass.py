"""The first pass, which reads a passage's words alone and decides whether an encoder need read it."""

import math
from collections.abc import Mapping

from watchman_guard.classifiers.embedded.backbones import SCREENS, Backbone
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage


class FirstPass:
    def __init__(self, model: Model, encoders: Mapping[Backbone, Encoder]) -> None:
        self._encoders = encoders
        self._layers = {backbone: model.part(f"{backbone.name}.head.skim") for backbone in SCREENS}
        self._watched = {
            backbone: set(map(int, model.tensors.get(f"{backbone.name}.head.team.tokens", ()))) for backbone in SCREENS
        }

    def suspicion(self, passage: Passage) -> float:
        """Above zero, a passage is always worth the encoder's time."""
        layer, watched = self._layers[passage.backbone], self._watched[passage.backbone]
        if watched and not watched.isdisjoint(passage.ids.tolist()):
            return 1.0
        weights, cues = layer["weight"][0], self._encoders[passage.backbone].cues(passage.ids)
        return float(weights @ cues[: len(weights)] + layer["bias"][0])  # Format 1 has no weights for the means.

    def floor(self, backbone: Backbone) -> float:
        """At this suspicion or less, a passage is cleared without being encoded."""
        floor = self._layers[backbone].get("floor")
        return -math.inf if floor is None else float(floor[0])
