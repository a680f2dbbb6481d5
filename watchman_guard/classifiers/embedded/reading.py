"""The state that the passages of one text add up to."""

from collections.abc import Iterable

import numpy as np
from lru import LRU

from watchman_guard.classifiers.embedded.first_pass import FirstPass
from watchman_guard.classifiers.embedded.lanes import Checkpoint, carry_on
from watchman_guard.classifiers.embedded.model import Model
from watchman_guard.classifiers.embedded.pieces import Piece, pieces_in
from watchman_guard.classifiers.embedded.scoring import Scored, Scorer
from watchman_guard.classifiers.embedded.selection import Selection
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import WINDOW
from watchman_guard.core.state import EMPTY, Excerpt, Fragment, State

_SEEDS = 4
_LEAST_REVIEWS = 8
_CHARACTERS_PER_REVIEW = 100_000
_PIECE_SALIENCE = 0.3
_REMEMBERED = 1024


class Reading:
    """Synchronous, and safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self.scorer = Scorer(model)
        encoders = self.scorer.encoders
        self.first_pass = FirstPass(model, encoders)
        self.router = Router(model.part("router")["foreignness"], lambda key, text: encoders[key].tokenize(text))
        self.selection = Selection(self.router, self.first_pass)
        self._pieces = model.part("pieces").get("weight")
        self._nothing = np.zeros(self.scorer.width, np.float32)
        self._least_risk = self.scorer.risk(self._nothing)
        self._wholes: LRU[str, Scored] = LRU(_REMEMBERED)

    def state(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> State:
        """The excerpt is the riskiest passage alone, so that a long message cannot build up on itself."""
        if not (screened := self._screened(self.selection.passages(fragment, checkpoint), checkpoint)):
            return self._unread(fragment)
        seeds = [scored.passage.text for scored in screened[:_SEEDS] if scored.doubt > 0]
        if seeds and len(fragment.text) > WINDOW:
            screened = self._screened(self.selection.closer(fragment.text, seeds, checkpoint), checkpoint, screened)
        # Past the allowance a passage keeps the screen's risk, so decoys cannot get it cleared.
        for index, scored in enumerate(screened[: _LEAST_REVIEWS + len(fragment.text) // _CHARACTERS_PER_REVIEW]):
            checkpoint()
            screened[index] = self.scorer.review(scored)
        best = max(screened, key=lambda scored: self.scorer.risk(scored.evidence))
        excerpt = self._excerpt(fragment, best.passage.text, self.scorer.risk(best.evidence))
        return State(vector=np.max([scored.evidence for scored in screened], axis=0), excerpts=(excerpt,))

    def quick_state(self, fragment: Fragment) -> State | None:
        """What `state` would give, if the text is short and the first pass clears it all."""
        if len(fragment.text) > 2 * WINDOW or not fragment.text.isascii():
            return None
        return None if self.selection.passages(fragment) else self._unread(fragment)

    def whole(self, text: str) -> Scored | None:
        """`text` as one passage, unless the first pass clears it."""
        if (scored := self._wholes.get(text)) is None and (passage := self.selection.uncleared(text)):
            scored = self._wholes[text] = self.scorer.score(passage)
        return scored

    def pieces(self, turn: str) -> list[Piece]:
        return [] if self._pieces is None else pieces_in(turn, self._pieces)

    def _screened(
        self, passages: Iterable[Passage], checkpoint: Checkpoint, known: Iterable[Scored] = ()
    ) -> list[Scored]:
        """The most doubtful first."""
        screened = {scored.passage.text: scored for scored in known}
        for passage in passages:
            checkpoint()
            if passage.text not in screened:
                screened[passage.text] = self.scorer.screen(passage)
        return sorted(screened.values(), key=lambda scored: -scored.doubt)

    def _unread(self, fragment: Fragment) -> State:
        """Nothing was worth encoding. Other pieces, a judge's memory, or the next model may still want the text."""
        if not (start := fragment.text.strip()[:WINDOW]):
            return EMPTY
        return State(vector=self._nothing, excerpts=(self._excerpt(fragment, start, self._least_risk),))

    def _excerpt(self, fragment: Fragment, text: str, risk: float) -> Excerpt:
        """A piece is kept however harmless it is alone."""
        if fragment.role == "user" and (pieces := self.pieces(fragment.text)):
            certainty = max(piece.certainty for piece in pieces)
            return Excerpt(risk + (1 - risk) * _PIECE_SALIENCE * certainty, fragment.text.strip())
        return Excerpt(risk, text, fragment.role)
