"""One passage's evidence: from the encoder for its language, the reviewer, and a team's own probes."""

import math
from typing import NamedTuple

import numpy as np
from lru import LRU

from watchman_guard.classifiers.embedded.backbones import BACKBONES, ENGLISH, REVIEWER, SCREENS, Backbone
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.head import Head, NetworkHead, reviewed, sigmoid
from watchman_guard.classifiers.embedded.linear_head import LinearHead
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage, for_reviewer
from watchman_guard.core.state import Vector

TEAM_CATEGORY = "custom"
_REMEMBERED = 1024


class Scored(NamedTuple):
    passage: Passage
    embedding: Vector
    evidence: Vector
    doubt: float
    """Above zero, the passage is worth the reviewer's time."""


class Scorer:
    """The last element of the evidence belongs to a team's own labels. It is zero in a model that was not adapted."""

    def __init__(self, model: Model) -> None:
        self._head: Head = LinearHead(model) if model.about.format == 1 else NetworkHead(model)
        self.encoders = {
            backbone: Encoder(backbone, model.part(f"{backbone.name}.adapter"))
            for backbone in BACKBONES
            if backbone.repository in model.about.backbones
        }
        self._probes = {backbone: model.part(f"{backbone.name}.head.team") for backbone in SCREENS}
        self._review_from = float(model.tensors.get(f"{REVIEWER.name}.gate", [math.inf])[0])
        self._reviewed: LRU[str, Vector] = LRU(_REMEMBERED)
        self.width = self._head.width + 1

    def screen(self, passage: Passage) -> Scored:
        embedding = self.encoders[passage.backbone].embed(passage.ids)
        evidence = self._head.evidence(passage.backbone, embedding)
        doubt = self._head.risk(evidence) - self._review_from if passage.backbone == ENGLISH else 0
        return Scored(passage, embedding, self._probed(passage.backbone, embedding, evidence), doubt)

    def review(self, scored: Scored) -> Scored:
        """The reviewer's evidence in place of the screen's, where that leaves doubt."""
        if scored.doubt <= 0:
            return scored
        passage, embedding, *_ = scored
        if (evidence := self._reviewed.get(passage.text)) is None:
            own = self.encoders[REVIEWER].embed(for_reviewer(passage.ids))
            evidence = self._reviewed[passage.text] = self._head.evidence(REVIEWER, reviewed(own, embedding))
        return Scored(passage, embedding, self._probed(passage.backbone, embedding, evidence), 0)

    def score(self, passage: Passage) -> Scored:
        return self.review(self.screen(passage))

    def risk(self, evidence: Vector) -> float:
        return max(self._head.risk(evidence[:-1]), float(evidence[-1]))

    def category(self, evidence: Vector) -> str:
        return TEAM_CATEGORY if evidence[-1] > self._head.risk(evidence[:-1]) else self._head.category(evidence[:-1])

    def _probed(self, backbone: Backbone, embedding: Vector, evidence: Vector) -> Vector:
        probes, probed = self._probes[backbone], np.append(evidence, np.float32(0))
        if probes:
            flagged, excused = probes["weight"] @ embedding + probes["bias"]
            probed *= 1 - sigmoid(excused)
            probed[-1] = sigmoid(flagged)
        return probed
