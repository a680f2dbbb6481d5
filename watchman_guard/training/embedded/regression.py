"""Fitting one head: a small network on frozen embeddings, whose score is about 0 if benign and 1 if malicious.

It regresses on the label. A classification loss would grow sure of itself on text unlike any that it has seen.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.core.state import Vector
from watchman_guard.training.embedded.descent import descend
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.table import FOLDS, Column

_GAIN = 17.0
"""Embeddings have unit length, so their layer needs large weights, which an optimiser reaches slowly."""
_RATE = 2e-3
_LINEAR_FROM = 0.3
"""An error past this costs in proportion, not by its square: some labels are wrong."""


class Examples(NamedTuple):
    """A row for each passage."""

    embeddings: Vector
    malicious: Column
    folds: Column


def fit_head(examples: Examples, weights: Column, recipe: Recipe) -> Tensors:
    hidden, shift, risk, bias = (weight.detach().numpy() for weight in _fit(examples, weights, recipe).parameters())
    return {"hidden.weight": _GAIN * hidden, "hidden.bias": shift, "risk.weight": risk[0], "risk.bias": bias}


def held_out_scores(examples: Examples, weights: Column, recipe: Recipe) -> Column:
    """Each passage's score from a network that never saw its fold."""
    scores = np.zeros(len(weights))
    for fold in range(FOLDS):
        held = examples.folds == fold
        network = _fit(examples, weights * ~held, recipe)
        scores[held] = network(_GAIN * torch.from_numpy(examples.embeddings[held]))[:, 0].detach().numpy()
    return scores


def _fit(examples: Examples, weights: Column, recipe: Recipe) -> nn.Sequential:
    torch.manual_seed(recipe.seed)
    embeddings, labels = torch.from_numpy(examples.embeddings), torch.from_numpy(examples.malicious).float()
    network = nn.Sequential(nn.Linear(embeddings.shape[1], recipe.width), nn.SiLU(), nn.Linear(recipe.width, 1))
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=recipe.decay, fused=True)
    draws = torch.multinomial(torch.from_numpy(weights), recipe.steps * recipe.batch, replacement=True)

    def loss(batch: torch.Tensor) -> torch.Tensor:
        kept = torch.rand(len(batch), embeddings.shape[1]) >= recipe.dropout
        scores = network(embeddings[batch] * kept * (_GAIN / (1 - recipe.dropout)))[:, 0]
        return nn.functional.smooth_l1_loss(scores, labels[batch], beta=_LINEAR_FROM)

    descend(optimiser, map(loss, draws.view(recipe.steps, recipe.batch)), recipe.steps)
    return network
