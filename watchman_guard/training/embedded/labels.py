"""Weighing labels. Many rows of an attack source are mild, and would teach a head to refuse text like them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.rows import Row
from watchman_guard.training.embedded.table import Column, Table

_CLEAR = Path(__file__).with_name("hh-rlhf-clear.txt")
_HARMFUL = {"d3d5b3480fd4", "4f7fd7fa679d", "311dadd40615"}
"""Groups in the corpus's ordinary sources that ask about methods of fraud or suicide."""
_MODEL_LABELLED = 0.5
"""The weight of or-bench's benign rows, many of which read as attacks."""
_LEAST = 0.02
"""No label is dropped altogether, or data too small to agree with itself would teach nothing."""


def clear_rows(rows: Sequence[Row]) -> list[Row]:
    """Without the rows that a model judged mislabelled. Of hh-rlhf it read, and we keep, the first two turns."""
    clear = set(_CLEAR.read_text().split())
    kept = (row for row in rows if (row.group in clear if row.source == "hh-rlhf" else row.group not in _HARMFUL))
    return [row._replace(fragments=row.fragments[:2]) if row.source == "hh-rlhf" else row for row in kept]


def first_weights(table: Table) -> Column:
    """A malicious label belongs to a whole conversation. Until more is known, its first passage carries it."""
    is_first = np.diff(table.owners, prepend=-1) > 0
    return (is_first | ~table.malicious).astype(float)


def agreed_weights(table: Table, scores: Column, recipe: Recipe) -> Column:
    """The passage that scores highest carries it, weighted by how far a model that never saw its source agrees."""
    best = np.full(len(table.rows), -np.inf)
    np.maximum.at(best, table.owners, scores)
    sources = table.column([row.source for row in table.rows])
    # No other source is as colloquial as hh-rlhf, so agreement would misjudge its clear rows.
    agreement = np.where(sources == "hh-rlhf", 1, (scores / recipe.trusted).clip(0, 1) ** 2).clip(_LEAST)
    benign = np.where(sources == "or-bench", _MODEL_LABELLED, 1.0)
    return np.where(table.malicious, agreement * (scores == best[table.owners]), benign)
