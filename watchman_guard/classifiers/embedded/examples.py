"""Concepts that are defined by example sentences, and so survive paraphrase and translation."""

from collections.abc import Mapping, Sequence

import numpy as np

from watchman_guard.classifiers.embedded.backbones import MULTILINGUAL
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.lanes import Checkpoint, Lanes
from watchman_guard.classifiers.embedded.windows import sentences, windows
from watchman_guard.core.disguises import reveal
from watchman_guard.core.state import Fragment, State, Vector

DEFAULT_SIMILARITY = 0.5


class ExampleReader:
    """Uses the multilingual backbone as published, which was trained to match paraphrases."""

    def __init__(self, examples: Mapping[str, Sequence[str]], similarity: Mapping[str, float | None]) -> None:
        self._encoder = Encoder(MULTILINGUAL, {})
        pairs = [(name, part) for name, texts in examples.items() for text in texts for part in windows(reveal(text))]
        needed = {name: DEFAULT_SIMILARITY if (own := similarity.get(name)) is None else own for name in examples}
        self._names = [name for name, _ in pairs]
        self._needed = np.array([needed[name] for name in self._names]) - 1e-5  # So that 1 means "the same text".
        self._examples = [self._embed(text) for _, text in pairs]
        self._lanes = Lanes(self._state)

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        return await self._lanes.read(fragments)

    def _state(self, fragment: Fragment, checkpoint: Checkpoint) -> State:
        found: set[str] = set()
        examples = np.array(self._examples)
        for text in dict.fromkeys([*windows(fragment.text), *sentences(fragment.text)]) if self._names else ():
            checkpoint()
            found.update(self._names[index] for index in np.flatnonzero(examples @ self._embed(text) >= self._needed))
        return State(frozenset(found))

    def _embed(self, text: str) -> Vector:
        return self._encoder.embed(self._encoder.tokenize(text))


def example_reader(examples: Mapping[str, Sequence[str]], similarity: Mapping[str, float | None]) -> ExampleReader:
    return ExampleReader(examples, similarity)
