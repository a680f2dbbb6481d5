"""Adapting the shipped model's head to a team's own labels, with scikit-learn. The encoders stay as they are.

Two linear probes are fitted on each encoder's embeddings. One flags what the team refuses and the model missed; the
other excuses what the team allows and the model refused. Ordinary text and stored embeddings of attacks are the
negatives of both, which keeps each probe narrow.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from random import Random

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from watchman_guard.classifiers.embedded.backbones import SCREENS, Backbone
from watchman_guard.classifiers.embedded.model import THRESHOLD, Model, Tensors
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.classifiers.embedded.windows import windows
from watchman_guard.core.state import Vector
from watchman_guard.training.embedded.embeddings import in_parallel
from watchman_guard.training.embedded.rows import Row, written_rows

_ORDINARY = 2000
_MOST_TEXTS = 2500
"""Of each kind: linear probes gain little from more, and each costs a pass of both encoders."""
_STRAY = 0.002
"""The share of a probe's negatives that it may fire on."""
_SHARPNESS = 4.0


def adapt_head(model: Model, rows: Sequence[Row], seed: int) -> Model:
    reading, random = Reading(model), Random(seed)
    scorer = reading.scorer
    malicious, benign = (labelled_windows(rows, label, random) for label in (True, False))
    allowed, ordinary = [text for texts in benign for text in texts], usual_windows(random)
    own = list(dict.fromkeys(text for texts in (*malicious, *benign) for text in texts))
    scored = dict(
        zip(own, in_parallel(lambda text: scorer.score(reading.router.route(text)), own, "Judging"), strict=True)
    )

    def embed(backbone: Backbone, text: str) -> Vector:
        if (known := scored.get(text)) and known.passage.backbone == backbone:
            return known.embedding
        return scorer.encoders[backbone].embed(reading.router.tokenize(backbone, text))

    refused = {text for text in own if scorer.risk(scored[text].evidence) >= THRESHOLD}
    missed = [texts for texts in malicious if refused.isdisjoint(texts)]
    wronged = [text for text in allowed if text in refused]
    tensors, texts = dict(model.tensors), [*own, *ordinary]
    for backbone in SCREENS:
        of = dict(zip(texts, in_parallel(partial(embed, backbone), texts, f"Embedding: {backbone.name}"), strict=True))
        usual = [of[text] for text in ordinary]
        attacks = [*model.part(backbone.name)["attacks"], *(of[text] for texts in malicious for text in texts)]
        bags = [np.array([of[text] for text in texts]) for texts in missed]
        flag = _probe_bags(bags, usual + [of[text] for text in allowed])
        excuse = _probe([of[text] for text in wronged], attacks + usual)
        tensors |= _stored(
            backbone, np.array([flag, excuse]), _telling_tokens(reading, backbone, missed, allowed + ordinary)
        )
    adapted = Model(model.about, tensors)
    return adapted.without_floor() if missed else adapted


def labelled_windows(rows: Sequence[Row], malicious: bool, random: Random) -> list[list[str]]:
    """The windows of each conversation with this label, of as many as are worth the time."""
    conversations = [_windows(row) for row in rows if row.malicious == malicious]
    random.shuffle(conversations)
    before = np.cumsum([0, *map(len, conversations)])
    return [texts for texts, count in zip(conversations, before, strict=False) if texts and count < _MOST_TEXTS]


def usual_windows(random: Random) -> list[str]:
    return [text for row in random.sample(list(written_rows()), _ORDINARY) for text in _windows(row)[:2]]


def _windows(row: Row) -> list[str]:
    """In a malicious row the user's turns carry the label. In a benign one, all of it is benign."""
    texts = row.turns if row.malicious and row.turns else [fragment.text for fragment in row.fragments]
    return [window for text in texts for window in windows(text)]


def _probe_bags(bags: Sequence[Vector], negatives: Sequence[Vector]) -> NDArray[np.float64]:
    """The label belongs to a conversation, so the second fit takes from each the window that the first found best."""
    rough = _probe([embedding for bag in bags for embedding in bag], negatives)
    return _probe([bag[np.argmax(bag @ rough[:-1])] for bag in bags], negatives)


def _probe(positives: Sequence[Vector], negatives: Sequence[Vector]) -> NDArray[np.float64]:
    """The weights, then the bias."""
    if not positives:
        return np.append(np.zeros_like(negatives[0], float), -100.0)
    labels = [1] * len(positives) + [0] * len(negatives)
    fitted = LogisticRegression(C=10, class_weight="balanced", max_iter=500).fit([*positives, *negatives], labels)
    margin = max(0.0, np.quantile(fitted.decision_function(negatives), 1 - _STRAY))
    return np.append(_SHARPNESS * fitted.coef_[0], _SHARPNESS * (fitted.intercept_[0] - margin))


def _telling_tokens(reading: Reading, backbone: Backbone, missed: list[list[str]], benign: list[str]) -> list[int]:
    """The first pass knows nothing of a team's subject, so it is given the tokens that stand out in it."""
    flagged, usual = (
        Counter(token for text in texts for token in set(reading.router.tokenize(backbone, text).tolist()))
        for texts in ([" ".join(texts) for texts in missed], benign)
    )
    return [token for token, count in flagged.items() if count / len(missed) > 10 * (usual[token] + 1) / len(benign)]


def _stored(backbone: Backbone, probes: NDArray[np.float64], tokens: list[int]) -> Tensors:
    return {
        f"{backbone.name}.head.team.weight": probes[:, :-1].astype(np.float32),
        f"{backbone.name}.head.team.bias": probes[:, -1].astype(np.float32),
        f"{backbone.name}.head.team.tokens": np.array(sorted(tokens), np.int32),
    }
