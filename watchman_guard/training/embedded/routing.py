"""Fitting the router, which tells English from other languages in the Latin script."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from tokenizers import Tokenizer

from watchman_guard.classifiers.embedded.backbones import ENGLISH, Backbone
from watchman_guard.classifiers.embedded.tokens import Ids, Tokenize, is_latin, tokenizer
from watchman_guard.core.state import Vector
from watchman_guard.training.embedded.rows import Row

_SMOOTHING = 0.3
_STRONGEST = 3.0


def fit_foreignness(rows: Sequence[Row]) -> Vector:
    """Naive Bayes over English tokens. A rare token leans on its kind: foreign words break into short pieces."""
    vocabulary = Tokenizer.from_file(str(ENGLISH.fetch(ENGLISH.vocabulary))).get_vocab()
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    kinds = np.array([min(len(token.lstrip("#")), 6) + 7 * token.startswith("##") for token in tokens])
    counts = np.full((2, len(tokens)), 1e-3)
    for row in rows:
        for fragment in row.fragments:
            if is_latin(fragment.text):
                np.add.at(counts[int(row.language != "en")], tokenize(ENGLISH, fragment.text), 1)
    rates = counts / counts.sum(axis=1, keepdims=True)
    typical = np.array([np.bincount(kinds, rate) for rate in rates]) / np.maximum(np.bincount(kinds), 1)
    english, foreign = rates + _SMOOTHING * typical[:, kinds]
    is_word = np.array([token.lstrip("#").isalpha() for token in tokens])
    foreignness: Vector = (np.log(foreign / english).clip(-_STRONGEST, _STRONGEST) * is_word).astype(np.float32)
    return foreignness


def tokenize(backbone: Backbone, text: str) -> Ids:
    return _tokenizer(backbone)(text)


@cache
def _tokenizer(backbone: Backbone) -> Tokenize:
    return tokenizer(backbone.fetch(backbone.vocabulary))
