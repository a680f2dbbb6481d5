"""Setting the model's operating point on held-out benign conversations, with the code that serves it."""

from collections.abc import Sequence
from random import Random

import numpy as np
from msgspec.structs import replace

from watchman_guard.classifiers.embedded.backbones import BACKBONES, ENGLISH
from watchman_guard.classifiers.embedded.head import risk_of
from watchman_guard.classifiers.embedded.model import THRESHOLD, Model
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.classifiers.embedded.windows import windows
from watchman_guard.core.state import Vector, join
from watchman_guard.training.embedded.rows import Row

SUSPECTED = 0.04
"""The share of benign windows that the first pass always sends on."""
CLEARED = 0.85
"""The share of ordinary windows that it clears. That costs 0.1 points of recall on held-out attacks; 0.9 costs 0.4."""
CHAINS_REFUSED = 0.05
CHAIN_TURNS = 100
USERS_REFUSED = 0.005
USER_TURNS = 200
_CHAINS = 2000


def calibrate(model: Model, benign: Sequence[Row], seed: int) -> Model:
    """Long chats decide the threshold: a limit that they stay under is one that single conversations hardly reach."""
    model = _set_floor(_set_first_pass(model, benign), benign)
    reading, random = Reading(model), Random(seed)
    chats = [(len(row.turns), evidence_of(reading, row)) for row in benign if row.pool in ("ordinary", "generated")]
    limit = _chain_score(reading, chats, CHAIN_TURNS, CHAINS_REFUSED, random)
    # Refused text never enters a user's state.
    allowed = [(turns, evidence) for turns, evidence in chats if reading.head.score(evidence) < limit]
    user_limit = _chain_score(reading, allowed or chats, USER_TURNS, USERS_REFUSED, random)
    about = replace(model.about, user_threshold=round(max(THRESHOLD, risk_of(user_limit - limit)), 3))
    return _lowered(Model(about, model.tensors), "head.risk.bias", limit)


def calibrate_like(model: Model, other: Model, benign: Sequence[Row]) -> Model:
    """Give `model` the upper tail of scores that `other` has on `benign`."""
    model = _set_first_pass(model, benign)
    ours, theirs = (
        np.quantile([reading.head.score(evidence_of(reading, row)) for row in benign], np.linspace(0.99, 0.999, 10))
        for reading in (Reading(model), Reading(other))
    )
    return _lowered(model, "head.risk.bias", float(np.mean(ours - theirs)))


def evidence_of(reading: Reading, row: Row) -> Vector:
    vector = join(map(reading.state, row.fragments)).vector
    return np.zeros(reading.head.width, np.float32) if vector is None else vector


def _chain_score(
    reading: Reading, chats: Sequence[tuple[int, Vector]], turns: int, share: float, random: Random
) -> float:
    """The score that this share of random chains of `chats`, each of about `turns` turns, exceed."""
    count = round(turns / np.mean([length for length, _ in chats]))
    chains = (np.max([evidence for _, evidence in random.choices(chats, k=count)], axis=0) for _ in range(_CHAINS))
    return float(np.quantile(list(map(reading.head.score, chains)), 1 - share))


def _set_first_pass(model: Model, benign: Sequence[Row]) -> Model:
    reading = Reading(model)
    texts = [window for row in benign for fragment in row.fragments for window in windows(fragment.text)]
    passages = list(map(reading.router.route, texts))
    for backbone in BACKBONES:
        scores = [reading.suspicion(passage) for passage in passages if passage.backbone == backbone]
        model = _lowered(model, f"{backbone.name}.head.skim.bias", float(np.quantile(scores, 1 - SUSPECTED)))
    return model


def _set_floor(model: Model, benign: Sequence[Row]) -> Model:
    """For English only: in languages that it was not trained on, the first pass is too weak to clear anything."""
    reading = Reading(model)
    rows = [row for row in benign if row.pool == "ordinary" and row.language == "en"]
    texts = [window for row in rows for fragment in row.fragments for window in windows(fragment.text)]
    floor = np.quantile([reading.suspicion(reading.router.send(ENGLISH, text)) for text in texts], [CLEARED])
    return Model(model.about, model.tensors | {f"{ENGLISH.name}.head.skim.floor": floor.astype(np.float32)})


def _lowered(model: Model, bias: str, by: float) -> Model:
    return Model(model.about, model.tensors | {bias: model.tensors[bias] - np.float32(by)})
