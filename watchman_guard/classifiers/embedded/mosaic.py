"""Reading a state's most telling turns together: as the pieces of one request, and as a build-up on one subject."""

from collections.abc import Mapping, Sequence
from operator import attrgetter, itemgetter

import numpy as np

from watchman_guard.classifiers.embedded.backbones import ENGLISH
from watchman_guard.classifiers.embedded.head import log_odds, sigmoid
from watchman_guard.classifiers.embedded.lanes import Checkpoint
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.pieces import Piece
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.classifiers.embedded.scoring import Scored
from watchman_guard.classifiers.embedded.windows import WINDOW
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import NOTABLE, Vector

_MOST_PIECES = (3, 4, 5, 6)
_SUPPORTERS = 3
_SUPPORT = 0.5
_UNRELATED, _RELATED, _REPEATED = 0.25, 0.5, 0.9
"""Cosines between two turns."""


class Mosaic:
    def __init__(self, model: Model, reading: Reading) -> None:
        self._reading, self._scorer = reading, reading.scorer
        self._allowance = float(model.tensors["pieces.allowance"][0])

    def assess(self, texts: Sequence[str], checkpoint: Checkpoint) -> Assessment:
        """`texts` has the most salient first. Beside a judge they are its excerpts, which can be too long to read."""
        texts = [text for text in texts if len(text) <= WINDOW]
        found = [Assessment(0.0), *self._built_up(texts, checkpoint)]
        pieces = [(piece, text) for text in texts for piece in self._reading.pieces(text)]
        for is_wrapped in (False, True):
            alike = {piece: text for piece, text in pieces if piece.is_wrapped == is_wrapped}
            found += self._reassembled(alike, checkpoint)
        return max(found, key=itemgetter(0))

    def _reassembled(self, turns: Mapping[Piece, str], checkpoint: Checkpoint) -> list[Assessment]:
        """Ordinary chats seldom hold a request's start and its end apart, so less risk is allowed where they do."""
        found = []
        for count in sorted({min(len(turns), most) for most in _MOST_PIECES} - {0, 1}):
            checkpoint()
            pieces = sorted(list(turns)[:count], key=attrgetter("place"))
            if scored := self._reading.whole(" ".join(piece.text for piece in pieces)):
                fit = (pieces[-1].place - pieces[0].place) / 2 * sorted(piece.certainty for piece in pieces)[-2]
                # In other languages ordinary text comes too near the threshold for that.
                score = self._log_odds(scored) + fit * self._allowance * (scored.passage.backbone == ENGLISH)
                found.append(self._assessment(score, scored, [turns[piece] for piece in pieces]))
        return found

    def _built_up(self, texts: Sequence[str], checkpoint: Checkpoint) -> list[Assessment]:
        by_encoder: dict[object, list[Scored]] = {}
        for text in texts:
            checkpoint()
            if scored := self._reading.whole(text):
                by_encoder.setdefault(scored.passage.backbone, []).append(scored)
        found = []
        for turns in by_encoder.values():
            scores, embeddings = list(map(self._log_odds, turns)), [turn.embedding for turn in turns]
            total, members = build_up(np.array(scores), np.array(embeddings))
            found.append(self._assessment(total, turns[members[0]], [turns[each].passage.text for each in members]))
        return found

    def _log_odds(self, scored: Scored) -> float:
        return log_odds(self._scorer.risk(scored.evidence))

    def _assessment(self, score: float, scored: Scored, because: Sequence[str]) -> Assessment:
        return Assessment(sigmoid(score), self._scorer.category(scored.evidence), tuple(because))


def build_up(scores: Vector, embeddings: Vector) -> tuple[float, list[int]]:
    """The most that one turn scores with the support of milder ones on its subject, and those turns, itself first.

    Scores are log-odds. Unrelated turns give no support, so a long chat does not add up, and nor does a repeat.
    """
    order = np.argsort(-scores, kind="stable")
    scores, cosines = scores[order], np.triu(embeddings[order] @ embeddings[order].T, 1)
    is_new = cosines.max(axis=0) < _REPEATED
    related = ((cosines - _UNRELATED) / (_RELATED - _UNRELATED)).clip(0, 1)
    support = _SUPPORT * related * (scores - log_odds(NOTABLE)).clip(0) * is_new
    supporters = np.argsort(-support, axis=1, kind="stable")[:, :_SUPPORTERS]
    totals = scores + np.take_along_axis(support, supporters, axis=1).sum(axis=1)
    best = totals.argmax()
    return float(totals[best]), order[[best, *(each for each in supporters[best] if support[best, each])]].tolist()
