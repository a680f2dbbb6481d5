"""Several classifiers that share one state: what a committee and a cascade have in common."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import accumulate, pairwise

import numpy as np

from watchman_guard.classifiers.usage import Usage, usage_of
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import Fragment, State, join, most_telling
from watchman_guard.core.subsets import together
from watchman_guard.errors import ClassifierError

MIDDLE = 0.5
"""The threshold of the common scale, on which the risks of different classifiers can be compared."""

_NOTHING = np.finfo(np.float32).min
"""Stands in for a member's missing vector: it loses every maximum."""


def rescaled(risk: float, threshold: float) -> float:
    """`risk` on the common scale. The order of risks is kept, and `threshold` becomes the middle."""
    if risk < threshold:
        return MIDDLE * risk / threshold
    return MIDDLE + MIDDLE * (risk - threshold) / (1 - threshold) if threshold < 1 else 1.0


async def skim(classifier: Classifier, fragments: Sequence[Fragment]) -> Sequence[State]:
    """Evidence without a costly call, from a classifier that has a `skim` method. Any other reads as usual."""
    return await getattr(classifier, "skim", classifier.read)(fragments)


class Joint:
    """The members' vectors lie end to end, and their excerpts are pooled."""

    def __init__(self, kind: str, members: Sequence[Classifier], *settings: float) -> None:
        self.members = members
        edges = list(accumulate((member.width for member in members), initial=0))
        self.width = edges[-1]
        self.recent: int = max(getattr(member, "recent", 0) for member in members)
        self._spans = [slice(*edge) for edge in pairwise(edges)]
        # The embedded model can read a judge's excerpts, and its own would take their places in the memory.
        self._keepers = [index for index, member in enumerate(members) if hasattr(member, "skim")]
        named = [(member.fingerprint, member.threshold) for member in members]
        self.fingerprint = f"{kind}-{sha256(repr((named, settings)).encode()).hexdigest()[:16]}"

    def merge(self, states: Sequence[State]) -> State:
        """One fragment's evidence, from each member's."""
        vector = np.full(self.width, _NOTHING, np.float32)
        for span, state in zip(self._spans, states, strict=True):
            if state.vector is not None:
                vector[span] = state.vector
        keepers = [states[index] for index in self._keepers] or states
        excerpts = most_telling(excerpt for state in keepers for excerpt in state.excerpts)
        return State(join(State(state.concepts) for state in states).concepts, vector, excerpts)

    async def read(self, fragments: Sequence[Fragment]) -> list[State]:
        by_member = await together(member.read(fragments) for member in self.members)
        return [self.merge(states) for states in zip(*by_member, strict=True)]

    async def skim(self, fragments: Sequence[Fragment]) -> list[State]:
        by_member = await together(skim(member, fragments) for member in self.members)
        return [self.merge(states) for states in zip(*by_member, strict=True)]

    async def assess(self, index: int, state: State, turn: State) -> Assessment:
        """One member's view, on its own scale."""
        found = await self.members[index].assess(self._share(index, state), self._share(index, turn))
        if not 0 <= found.risk <= 1:
            raise ClassifierError(f"member {index + 1} gave a risk of {found.risk}, which is not between 0 and 1")
        return found

    async def vote(self, index: int, state: State, turn: State) -> Assessment:
        """One member's view, on the common scale."""
        found = await self.assess(index, state, turn)
        return found._replace(risk=rescaled(found.risk, self.members[index].threshold))

    def usage(self, assessments: int) -> Usage:
        return replace(sum(map(usage_of, self.members), Usage()), assessments=assessments)

    async def aclose(self) -> None:
        for member in self.members:
            await member.aclose()

    def _share(self, index: int, state: State) -> State:
        vector = None if state.vector is None else state.vector[self._spans[index]]
        return replace(state, vector=None if vector is None or (vector == _NOTHING).all() else vector)
