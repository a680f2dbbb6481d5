"""Which passages of a text the encoders read, and the state that they add up to."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from watchman_guard.classifiers.embedded.backbones import BACKBONES, Backbone
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.head import Head
from watchman_guard.classifiers.embedded.lanes import Checkpoint, carry_on
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import WINDOW, sentences, windows
from watchman_guard.core.state import Excerpt, Fragment, State, Vector, join

_MOST_UNSUSPECTED = 32


class Reading:
    """Synchronous, and safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self.head = Head(model)
        self._encoders = {backbone: Encoder(backbone, model.part(f"{backbone.name}.adapter")) for backbone in BACKBONES}
        self._nothing = np.zeros(self.head.width, np.float32)
        self._least_risk = self.head.risk(self._nothing)
        foreignness = model.part("router")["foreignness"]
        self.router = Router(foreignness, lambda backbone, text: self._encoders[backbone].tokenize(text))

    def state(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> State:
        states = []
        for passage in self.passages(fragment, checkpoint):
            checkpoint()
            evidence = self.head.evidence(passage.backbone, self.embed(passage))
            excerpt = Excerpt(self.head.risk(evidence), passage.text, fragment.role)
            states.append(State(vector=evidence, excerpts=(excerpt,)))
        if states or not (start := fragment.text.strip()[:WINDOW]):
            return join(states)
        # Nothing was worth encoding. A judge's memory, or the next model, may still want the text.
        return State(vector=self._nothing, excerpts=(Excerpt(self._least_risk, start, fragment.role),))

    def passages(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> Iterator[Passage]:
        """Every window that the first pass suspects, and the best few of those that it does not clear.

        Suspected windows are not rationed, so decoys cost time but cannot crowd a piece out. A suspected sentence
        is read alone too, so that its neighbours cannot dilute it.
        """
        scored: dict[Backbone, list[tuple[float, Passage]]] = defaultdict(list)
        for window in windows(fragment.text):
            checkpoint()
            passage = self.router.route(window)
            scored[passage.backbone].append((self.suspicion(passage), passage))
        chosen = [
            passage
            for backbone, found in scored.items()
            for rank, (score, passage) in enumerate(sorted(found, key=lambda pair: -pair[0]))
            if score > 0 or (rank < _allowance(fragment, len(found)) and score > self.head.floor(backbone))
        ]
        yield from chosen
        seen = {passage.text for passage in chosen}
        for sentence in dict.fromkeys(sentence for passage in chosen for sentence in sentences(passage.text)):
            if sentence not in seen and self.suspicion(alone := self.router.route(sentence)) > 0:
                yield alone

    def suspicion(self, passage: Passage) -> float:
        return self.head.suspicion(passage, self._encoders[passage.backbone].cues(passage.ids))

    def embed(self, passage: Passage) -> Vector:
        return self._encoders[passage.backbone].embed(passage.ids)


def _allowance(fragment: Fragment, count: int) -> int:
    """How many of `count` windows of one encoder may be read without being suspected."""
    return min((4 if fragment.role == "user" else 1) + count // 8, _MOST_UNSUSPECTED)
