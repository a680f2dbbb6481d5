"""The embedded model behind the `Classifier` protocol."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lru import LRU

from watchman_guard.classifiers.embedded.backbones import ENGLISH
from watchman_guard.classifiers.embedded.lanes import Lanes
from watchman_guard.classifiers.embedded.model import THRESHOLD, Model, digest, read_model
from watchman_guard.classifiers.embedded.mosaic import Mosaic
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import NOTABLE, Fragment, State

_READING = 4
"""Raise it when a change to the code would give other evidence from the same weights."""
_QUICK_FRAGMENTS = 2
_REMEMBERED = 4096


class EmbeddedClassifier:
    threshold = THRESHOLD

    def __init__(self, model: Model) -> None:
        reading = Reading(model)
        reading.scorer.screen(reading.router.send(ENGLISH, "Loaded now, and not by the first request."))
        self._scorer, self._quick_state = reading.scorer, reading.quick_state
        self._mosaic = Mosaic(model, reading) if "pieces.weight" in model.tensors else None
        self._together: LRU[tuple[str, ...], Assessment] = LRU(_REMEMBERED)
        self._lanes = Lanes(reading.state)
        self.fingerprint = f"embedded-{digest(model.tensors, _READING)}"
        self.width = self._scorer.width
        self.user_threshold = model.about.user_threshold

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        if len(fragments) > _QUICK_FRAGMENTS:
            return await self._lanes.read(fragments)
        # Clearing a short turn takes less time than handing it to a thread.
        quick = [self._quick_state(fragment) for fragment in fragments]
        slow = iter(await self._lanes.read([each for each, state in zip(fragments, quick, strict=True) if not state]))
        return [state or next(slow) for state in quick]

    async def assess(self, state: State, turn: State) -> Assessment:
        """The riskiest passage, unless the user's most telling turns are riskier together."""
        alone = Assessment(0.0)
        if (evidence := state.vector) is not None and evidence.any():
            alone = Assessment(self._scorer.risk(evidence), self._scorer.category(evidence))
        notable = [text for salience, text, role in state.excerpts if salience >= NOTABLE and role == "user"]
        if len(notable) < 2 or self._mosaic is None:
            return alone
        if (together := self._together.get(texts := tuple(dict.fromkeys(notable)))) is None:
            (together,) = await self._lanes.run([partial(self._mosaic.assess, texts)], sum(map(len, texts)))
            self._together[texts] = together
        return together if together.risk > alone.risk and len(together.because) > 1 else alone

    async def aclose(self) -> None:
        self._lanes.close()


def load(model: Path | None = None) -> EmbeddedClassifier:
    """The shipped model, or one that `watchman-guard train` wrote. The first use of each compiles it."""
    return EmbeddedClassifier(read_model(model))
