"""Training a model afresh, as the shipped one was."""

from collections.abc import Sequence

import numpy as np

from watchman_guard.classifiers.embedded.backbones import SCREENS
from watchman_guard.classifiers.embedded.model import About, Model
from watchman_guard.classifiers.embedded.tokens import Router
from watchman_guard.errors import DataError
from watchman_guard.training.embedded.calibrate import calibrate
from watchman_guard.training.embedded.categories import CATEGORIES
from watchman_guard.training.embedded.first_pass import fit_first_pass
from watchman_guard.training.embedded.heads import fit_heads
from watchman_guard.training.embedded.labels import clear_rows
from watchman_guard.training.embedded.pieces import fit_pieces
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.routing import fit_foreignness, tokenize
from watchman_guard.training.embedded.rows import Row, library_rows, written_rows
from watchman_guard.training.embedded.table import Table


def afresh(rows: Sequence[Row], recipe: Recipe) -> Model:
    """The package's benign conversations join `rows`."""
    rows = [*clear_rows(rows), *written_rows(), *library_rows()]
    foreignness = fit_foreignness(rows).astype(np.float16)
    table = Table.of(rows, Router(foreignness.astype(np.float32), tokenize))
    if not (table.malicious & table.english).any():
        raise DataError("there is no conversation in English that is labelled `malicious`. Add some")
    heads = fit_heads(table, recipe)
    tensors, user_threshold, scores = calibrate(table, heads, recipe)
    for backbone in SCREENS:
        tensors |= fit_first_pass(backbone, table, np.isfinite(heads[backbone].scores), scores, recipe)
    tensors |= fit_pieces(rows, recipe.seed) | {"router.foreignness": foreignness}
    return Model(About(CATEGORIES, user_threshold), tensors)
