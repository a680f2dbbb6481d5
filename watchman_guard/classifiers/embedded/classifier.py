"""The embedded model behind the `Classifier` protocol."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from watchman_guard.classifiers.embedded.backbones import ENGLISH
from watchman_guard.classifiers.embedded.lanes import Lanes
from watchman_guard.classifiers.embedded.model import THRESHOLD, Model, digest, read_model
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment, State

_READING = 3
"""Raise it when a change to the code would give other evidence from the same weights."""
_QUICK_FRAGMENTS = 2


class EmbeddedClassifier:
    threshold = THRESHOLD

    def __init__(self, model: Model) -> None:
        reading = Reading(model)
        reading.embed(reading.router.send(ENGLISH, "Loaded now, and not by the first request."))
        self._head, self._quick_state = reading.head, reading.quick_state
        self._lanes = Lanes(reading.state)
        self.fingerprint = f"embedded-{digest(model.tensors, _READING)}"
        self.width = self._head.width
        self.user_threshold = model.about.user_threshold

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        if len(fragments) > _QUICK_FRAGMENTS:
            return await self._lanes.read(fragments)
        # Clearing a short turn takes less time than handing it to a thread.
        quick = [self._quick_state(fragment) for fragment in fragments]
        slow = iter(await self._lanes.read([each for each, state in zip(fragments, quick, strict=True) if not state]))
        return [state or next(slow) for state in quick]

    async def assess(self, state: State, turn: State) -> Assessment:
        evidence = np.zeros(self.width, np.float32) if state.vector is None else state.vector
        return Assessment(self._head.risk(evidence), self._head.category(evidence) if evidence.any() else None)

    async def aclose(self) -> None:
        self._lanes.close()


def load(model: Path | None = None) -> EmbeddedClassifier:
    """The shipped model, or one that `watchman-guard train` wrote. The first use of each compiles it."""
    return EmbeddedClassifier(read_model(model))
