"""Translations of single tokens, read off the multilingual backbone's own word embeddings.

Training on English alone pulls English away from the other languages. Swapping tokens for their translations, in both
labels alike, keeps them together, and needs no labelled text in those languages.
"""

from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor

from watchman_guard.classifiers.embedded.backbones import MULTILINGUAL
from watchman_guard.classifiers.embedded.tokens import Ids, Router
from watchman_guard.training.embedded.rows import Row

Lexicon = dict[int, list[int]]

_NEIGHBOURS = 40
_SIMILAR = 0.34
_COMMON = 4
_SPECIAL_TOKENS = 4


@torch.no_grad()
def induce_lexicon(english: Sequence[Row], words: Tensor, router: Router) -> Lexicon:
    """For each token that is common in the rows, its nearest neighbours among the tokens that are not."""
    counts = Counter(
        token for row in english for turn in row.turns for token in router.tokenize(MULTILINGUAL, turn).tolist()
    )
    common = [token for token, count in counts.items() if count >= _COMMON and token >= _SPECIAL_TOKENS]
    directions = torch.nn.functional.normalize(words - words.mean(0))
    foreign = directions.clone()
    foreign[common] = 0
    lexicon: Lexicon = {}
    for start in range(0, len(common), 256):
        tokens = common[start : start + 256]
        similarities, neighbours = (part.cpu().numpy() for part in (directions[tokens] @ foreign.T).topk(_NEIGHBOURS))
        lexicon |= {token: neighbours[row, similarities[row] >= _SIMILAR].tolist() for row, token in enumerate(tokens)}
    return lexicon


def switch_languages(ids: Ids, lexicon: Lexicon, share: float, random: Random) -> Ids:
    """`ids`, with about `share` of those that have a translation replaced by one."""
    return np.array(
        [random.choice(lexicon.get(token) or [token]) if random.random() < share else token for token in ids.tolist()]
    )
