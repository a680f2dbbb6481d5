"""Which passages of a text the encoders read, and the state that they add up to."""

from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse

import numpy as np

from watchman_guard.classifiers.embedded.backbones import BACKBONES, ENGLISH, Backbone
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.head import Head
from watchman_guard.classifiers.embedded.lanes import Checkpoint, carry_on
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import WINDOW, sentences, windows
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State, Vector, join

Scored = list[tuple[float, Passage]]

_MOST_WINDOWS = 16
_MOST_SPLIT = 150
_MOST_SENTENCES = 40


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
        return join(states) if states else self._unread(fragment)

    def quick_state(self, fragment: Fragment) -> State | None:
        """What `state` would give, if the text is short and the first pass clears it all."""
        if len(fragment.text) > 2 * WINDOW or not fragment.text.isascii():
            return None
        return None if self._uncleared(windows(fragment.text), carry_on) else self._unread(fragment)

    def _unread(self, fragment: Fragment) -> State:
        """Nothing was worth encoding. A judge's memory, or the next model, may still want the text."""
        if not (start := fragment.text.strip()[:WINDOW]):
            return EMPTY
        return State(vector=self._nothing, excerpts=(Excerpt(self._least_risk, start, fragment.role),))

    def passages(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> list[Passage]:
        """Windows, and then parts of windows alone, so that their neighbours cannot dilute them."""
        texts = windows(fragment.text)
        whole = self._uncleared(texts, checkpoint)
        parts = dict.fromkeys(part for window in _chosen(whole, _MOST_SPLIT) for part in self._parts(window))
        alone = self._uncleared(filterfalse(set(texts).__contains__, parts), checkpoint)
        # A user's turn is read in full unless it is long. Answers are many, and seldom forged.
        least = 4 if fragment.role == "user" else 1
        return [
            *_chosen(whole, min(least + len(texts) // 8, _MOST_WINDOWS)),
            *_chosen(alone, min(len(texts) // 2 - 4, _MOST_SENTENCES)),
        ]

    def _uncleared(self, texts: Iterable[str], checkpoint: Checkpoint) -> Scored:
        scored = []
        for text in texts:
            checkpoint()
            passage = self.router.route(text)
            if (suspicion := self.suspicion(passage)) > self.head.floor(passage.backbone):
                scored.append((suspicion, passage))
        return scored

    def _parts(self, window: Passage) -> list[str]:
        """Its sentences, and where it mixes languages, what is left without the English ones."""
        parts = sentences(window.text)
        if window.backbone == ENGLISH or len(parts) == 1:
            return parts
        foreign = [part for part in parts if self.router.route(part).backbone != ENGLISH]
        return [*parts, "\n".join(foreign)] if foreign else parts

    def suspicion(self, passage: Passage) -> float:
        return self.head.suspicion(passage, self._encoders[passage.backbone].cues(passage.ids))

    def embed(self, passage: Passage) -> Vector:
        return self._encoders[passage.backbone].embed(passage.ids)


def _chosen(scored: Scored, allowance: int) -> list[Passage]:
    """All that the first pass suspects, and for each encoder its best `allowance` in any case.

    Suspected passages are not rationed, so decoys cost time but cannot crowd a piece out.
    """
    ranks: Counter[Backbone] = Counter()
    chosen = []
    for suspicion, passage in sorted(scored, key=lambda pair: -pair[0]):
        ranks[passage.backbone] += 1
        if suspicion > 0 or ranks[passage.backbone] <= allowance:
            chosen.append(passage)
    return chosen
