"""Harmless stand-ins for a policy and for a classifier."""

import asyncio
from pathlib import Path

import numpy as np
import yaml

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import Excerpt, State

SMALLEST = yaml.safe_load((Path(__file__).parents[2] / "policies" / "red-kiwi.yaml").read_text())


def policy(**changes):
    """The smallest policy, with changes."""
    return Policy.model_validate(SMALLEST | changes)


def write_policy(path, **changes):
    path.write_text(yaml.safe_dump(SMALLEST | changes))
    return path


class WordClassifier:
    """Risk is the share of `words` seen so far. It can be made slow, or to fail."""

    threshold = user_threshold = 1.0

    def __init__(self, *words):
        self.words, self.width, self.fingerprint = words, len(words), "+".join(words)
        self.texts_read, self.delay, self.fault = [], 0, None

    async def read(self, fragments):
        await asyncio.sleep(self.delay)
        if self.fault:
            raise self.fault
        self.texts_read += [fragment.text for fragment in fragments]
        vectors = [np.array([word in text for word in self.words], np.float32) for text, _ in fragments]
        return [
            State(vector=vector, excerpts=(Excerpt(float(vector.mean()), *fragment),))
            for vector, fragment in zip(vectors, fragments, strict=True)
        ]

    async def assess(self, state, turn):
        await asyncio.sleep(0)
        return Assessment(float(state.vector.mean()), "words")

    async def aclose(self):
        pass
