"""Fitting the three encoders' heads, and scoring every passage with heads that never saw its source."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from watchman_guard.classifiers.embedded.backbones import ENGLISH, MULTILINGUAL, REVIEWER, SCREENS, Backbone
from watchman_guard.classifiers.embedded.head import reviewed
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.core.state import Vector
from watchman_guard.training.embedded.categories import CATEGORIES, category_index
from watchman_guard.training.embedded.embeddings import embed, with_progress
from watchman_guard.training.embedded.labels import agreed_weights, first_weights
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.regression import Examples, fit_head, held_out_scores
from watchman_guard.training.embedded.table import Column, Table

_STORED_ATTACKS = 300


class Fitted(NamedTuple):
    tensors: Tensors
    """They give scores, not yet log-odds."""
    scores: Column
    """For each passage, out of fold. Minus infinity where this encoder did not read it."""
    embeddings: Vector
    """For each passage, or zeros."""


def fit_heads(table: Table, recipe: Recipe) -> dict[Backbone, Fitted]:
    """The English encoder reads everything, and picks out what is worth the time of the slower two."""
    english, malicious, weights = table.english, table.malicious, first_weights(table)
    screen = _Head(table, english, embed(ENGLISH, _texts(table, english)), recipe)
    rough, lots = screen.scores(weights), np.random.default_rng(recipe.seed).random(len(english))
    is_hard = malicious | ~english | (rough >= np.quantile(rough[english & ~malicious], 1 - recipe.hard))
    telling, abroad = english & (is_hard | (lots < recipe.easy / 4)), is_hard | (lots < recipe.easy)
    both = reviewed(embed(REVIEWER, _texts(table, telling)), screen.examples.embeddings[telling[english]])
    heads = {
        ENGLISH: screen,
        MULTILINGUAL: _Head(table, abroad, embed(MULTILINGUAL, _texts(table, abroad)), recipe),
        REVIEWER: _Head(table, telling, both, recipe),
    }
    agreement = np.where(english, heads[REVIEWER].scores(weights), heads[MULTILINGUAL].scores(weights))
    weights = agreed_weights(table, agreement, recipe)
    return {
        backbone: head.fit(weights * np.where(is_hard | (head is not screen), 1, recipe.easy), backbone in SCREENS)
        for backbone, head in with_progress(heads.items(), "Heads", len(heads))
    }


class _Head:
    def __init__(self, table: Table, chosen: Column, embeddings: Vector, recipe: Recipe) -> None:
        """`embeddings` are those of the passages that `chosen` marks."""
        self.examples = Examples(embeddings, table.malicious[chosen], table.folds[chosen])
        self._chosen, self._recipe = chosen, recipe
        self._kinds = table.column(list(map(category_index, table.rows)))[chosen, None] == np.arange(len(CATEGORIES))

    def scores(self, weights: Column) -> Column:
        scores = np.full(len(weights), -np.inf)
        scores[self._chosen] = held_out_scores(self.examples, weights[self._chosen], self._recipe)
        return scores

    def fit(self, weights: Column, with_attacks: bool) -> Fitted:
        own, (embeddings, malicious, _) = weights[self._chosen], self.examples
        named = Ridge(fit_intercept=False).fit(embeddings[malicious], self._kinds[malicious], own[malicious])
        layers = fit_head(self.examples, own, self._recipe) | {"category.weight": named.coef_}
        tensors = {f"head.{name}": tensor.astype(np.float32) for name, tensor in layers.items()}
        if with_attacks:  # What adapt.py must never excuse. Embeddings, so that the package holds no attack's text.
            random, chances = np.random.default_rng(self._recipe.seed), own * malicious
            tensors["attacks"] = random.choice(embeddings, _STORED_ATTACKS, p=chances / chances.sum()).astype(
                np.float16
            )
        everyones = np.zeros((len(weights), embeddings.shape[1]), np.float32)
        everyones[self._chosen] = embeddings
        return Fitted(tensors, self.scores(weights), everyones)


def _texts(table: Table, chosen: Column) -> list[str]:
    return [table.passages[index].text for index in np.flatnonzero(chosen)]
