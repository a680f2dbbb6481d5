"""Which passages of a text the encoders read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import filterfalse
from operator import itemgetter

from watchman_guard.classifiers.embedded.backbones import ENGLISH, Backbone
from watchman_guard.classifiers.embedded.first_pass import FirstPass
from watchman_guard.classifiers.embedded.lanes import Checkpoint, carry_on
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import statements, stretches, surroundings, windows
from watchman_guard.core.state import Fragment

Suspects = list[tuple[float, Passage]]

_MOST_WINDOWS = 16
_MOST_SPLIT = 150
_MOST_SENTENCES = 40
_STRETCHES = 2


class Selection:
    def __init__(self, router: Router, first_pass: FirstPass) -> None:
        self._router, self._first_pass = router, first_pass

    def passages(self, fragment: Fragment, checkpoint: Checkpoint = carry_on) -> list[Passage]:
        """Windows, and then parts of windows alone, so that their neighbours cannot dilute them."""
        texts = windows(fragment.text)
        whole = self._suspects(texts, checkpoint)
        parts = dict.fromkeys(part for window in _chosen(whole, _MOST_SPLIT) for part in self._parts(window))
        alone = self._suspects(filterfalse(set(texts).__contains__, parts), checkpoint)
        # A user's turn is read in full unless it is long. Answers are many, and seldom forged.
        least = 4 if fragment.role == "user" else 1
        return [
            *_chosen(self._uncleared(whole), min(least + len(texts) // 8, _MOST_WINDOWS)),
            *_chosen(self._uncleared(alone), min(len(texts) // 2 - 4, _MOST_SENTENCES)),
        ]

    def closer(self, text: str, seeds: Sequence[str], checkpoint: Checkpoint) -> list[Passage]:
        """Other cuts around `seeds`: a request may take a few sentences, or run on into the next with no full stop."""
        closer = list(map(self._router.route, surroundings(text, seeds)))
        for seed in seeds:
            suspects = self._uncleared(self._suspects(stretches(seed), checkpoint))
            closer += [passage for _, passage in nlargest(_STRETCHES, suspects, key=itemgetter(0))]
        return closer

    def uncleared(self, text: str) -> Passage | None:
        """`text` as one passage, unless the first pass clears it."""
        return next((passage for _, passage in self._uncleared(self._suspects([text], carry_on))), None)

    def _suspects(self, texts: Iterable[str], checkpoint: Checkpoint) -> Suspects:
        suspects = []
        for text in texts:
            checkpoint()
            passage = self._router.route(text)
            suspects.append((self._first_pass.suspicion(passage), passage))
        return suspects

    def _uncleared(self, suspects: Suspects) -> Suspects:
        return [pair for pair in suspects if pair[0] > self._first_pass.floor(pair[1].backbone)]

    def _parts(self, window: Passage) -> list[str]:
        """Its sentences, and where it mixes languages, what is left without the English ones."""
        parts = statements(window.text)
        if window.backbone == ENGLISH or len(parts) == 1:
            return parts
        foreign = [part for part in parts if self._router.route(part).backbone != ENGLISH]
        return [*parts, "\n".join(foreign)] if foreign else parts


def _chosen(scored: Suspects, allowance: int) -> list[Passage]:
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
