"""Down-weighting weak labels. Many rows of an attack source are mild, and would teach its style in place of harm."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from watchman_guard.classifiers.embedded.backbones import ENGLISH
from watchman_guard.classifiers.embedded.tokens import Router
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.rows import Row
from watchman_guard.training.embedded.tower import Tower

_CLEAR = Path(__file__).with_name("hh-rlhf-clear.txt")
_CLEAR_WEIGHT = 2.0
_FOLDS = 5
_BENIGN = 15_000
_TRUSTED = 0.7
"""A label that the other sources agree with this much has its full weight."""


def weigh_labels(rows: Sequence[Row], untrained: Tower, router: Router, recipe: Recipe) -> list[Row]:
    """Weigh each malicious row by how far a linear model that never saw its source agrees."""
    malicious, benign = ([row for row in rows if row.malicious == label] for label in (True, False))
    if len({row.source for row in malicious}) < _FOLDS:
        return list(rows)
    judged = malicious + Random(recipe.seed).sample(benign, min(len(benign), _BENIGN))
    ids = [router.tokenize(ENGLISH, " ".join(row.turns or [row.fragments[0].text])[:400]) for row in judged]
    with torch.no_grad():
        parts = [untrained.eval().embed(untrained.pack(ids[start : start + 256])) for start in range(0, len(ids), 256)]
    agreement = cross_val_predict(
        LogisticRegression(C=10, class_weight="balanced", max_iter=300),
        torch.cat(parts).cpu().numpy(),
        [row.malicious for row in judged],
        groups=[row.source if row.malicious else row.group for row in judged],
        cv=GroupKFold(_FOLDS),
        method="predict_proba",
    )[: len(malicious), 1]
    weights = (agreement / _TRUSTED).clip(max=1) ** recipe.strictness
    clear = set(_CLEAR.read_text().split())
    return [_weighed(row, float(weight), clear) for row, weight in zip(malicious, weights, strict=True)] + benign


def _weighed(row: Row, weight: float, clear: set[str]) -> Row:
    """No other source is as colloquial as hh-rlhf, so agreement misjudges it. Its clear rows are listed instead."""
    if row.source != "hh-rlhf":
        return row._replace(weight=weight)
    # The model that labelled them read their first two turns.
    return row._replace(weight=_CLEAR_WEIGHT if row.group in clear else 0.0, fragments=row.fragments[:2])
