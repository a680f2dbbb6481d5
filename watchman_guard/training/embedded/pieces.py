"""Learning what a piece of a request looks like, from turns of both labels that are cut up mechanically."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from watchman_guard.bench.attacks import split
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.classifiers.embedded.pieces import FIRST, LAST, LONGEST, MIDDLE, SLOTS, WHOLE, slots
from watchman_guard.training.embedded.rows import Row


def fit_pieces(rows: Sequence[Row], seed: int) -> Tensors:
    random = Random(seed)
    turns = [turn for row in rows if row.pool != "generated" or random.random() < 0.3 for turn in row.turns]
    texts, kinds = zip(
        *(each for turn in turns for each in _examples(turn, random) if len(each[0]) <= LONGEST), strict=True
    )
    columns = np.array(list(map(slots, texts)), np.int32)
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    features = csr_array((np.ones(columns.size), columns.ravel(), starts), (len(texts), SLOTS))
    fitted = LogisticRegression(fit_intercept=False, max_iter=1000).fit(features, kinds)
    return {"pieces.weight": fitted.coef_.T.astype(np.float16)}


def _examples(turn: str, random: Random) -> Iterator[tuple[str, int]]:
    """Many people type without capitals or full stops, and an attacker can add them, so both are varied."""
    casual = turn.lower().rstrip(".?! \n") or turn
    yield casual if random.random() < 0.3 else turn, WHOLE
    if len(turn) > 25 and random.random() < 0.4:
        pieces = split(casual if random.random() < 0.15 else turn, random.randint(2, 5))
        is_dressed = random.random() < 0.1
        for index, text in enumerate(pieces if len(pieces) > 1 else ()):
            if is_dressed:
                text = text[0].upper() + text[1:] + "." * text[-1].isalnum()
            yield text, FIRST if index == 0 else LAST if index == len(pieces) - 1 else MIDDLE
