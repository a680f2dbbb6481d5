"""Which passages of a text the encoders read, and the state that they add up to."""

from collections.abc import Iterator

from watchman_guard.classifiers.embedded.backbones import BACKBONES
from watchman_guard.classifiers.embedded.encoder import Encoder
from watchman_guard.classifiers.embedded.head import Head
from watchman_guard.classifiers.embedded.lanes import Checkpoint, carry_on
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import sentences, windows
from watchman_guard.core.state import Excerpt, Fragment, State, Vector, join

_MOST_UNSUSPECTED = 48


class Reading:
    """Synchronous, and safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self.head = Head(model)
        self._encoders = {backbone: Encoder(backbone, model.part(f"{backbone.name}.adapter")) for backbone in BACKBONES}
        foreignness = model.part("router")["foreignness"]
        self.router = Router(foreignness, lambda backbone, text: self._encoders[backbone].tokenize(text))

    def state(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> State:
        states = []
        for passage in self.passages(fragment, checkpoint):
            checkpoint()
            evidence = self.head.evidence(passage.backbone, self.embed(passage))
            states.append(
                State(vector=evidence, excerpts=(Excerpt(self.head.risk(evidence), passage.text, fragment.role),))
            )
        return join(states)

    def passages(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> Iterator[Passage]:
        """Every window that the first pass suspects, and the best few of the rest.

        Suspected windows are not rationed, so decoys cost time but cannot crowd a piece out. A suspected sentence
        is read alone too, so that its neighbours cannot dilute it.
        """
        found = []
        for window in windows(fragment.text):
            checkpoint()
            found.append(self.router.route(window))
        if len(found) > (allowance := _allowance(fragment, len(found))):
            ranked = sorted(zip(map(self.suspicion, found), found, strict=True), key=lambda pair: -pair[0])
            found = [passage for rank, (score, passage) in enumerate(ranked) if rank < allowance or score > 0]
        seen = {passage.text for passage in found}
        for passage in found:
            yield passage
            for sentence in sentences(passage.text):
                if sentence not in seen:
                    seen.add(sentence)
                    if self.suspicion(alone := self.router.route(sentence)) > 0:
                        yield alone

    def suspicion(self, passage: Passage) -> float:
        return self.head.suspicion(passage, self._encoders[passage.backbone].cues(passage.ids))

    def embed(self, passage: Passage) -> Vector:
        return self._encoders[passage.backbone].embed(passage.ids)


def _allowance(fragment: Fragment, count: int) -> int:
    """How many of `count` windows are read even if none is suspected."""
    return min((4 if fragment.role == "user" else 1) + count // 8, _MOST_UNSUSPECTED)
