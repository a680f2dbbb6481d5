"""Teaching a first pass to tell, from a passage's words alone, whether the encoders would find it notable."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.numpy import load_file
from scipy.special import expit
from torch import Tensor, nn

from watchman_guard.classifiers.embedded.backbones import ENGLISH, Backbone
from watchman_guard.classifiers.embedded.compiler import WORDS
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.classifiers.embedded.tokens import Ids
from watchman_guard.training.embedded.descent import descend
from watchman_guard.training.embedded.embeddings import with_progress
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.routing import tokenize
from watchman_guard.training.embedded.table import Column, Table

_CUES = 128
_GAIN = 8.0
"""Word embeddings are small, so their layer needs large weights, which an optimiser reaches slowly."""
_MEAN_GAIN = 4.0
_RATE = 1.5e-3
_ROUNDS = 3
"""It takes this many times a head's steps."""
_MARGIN = 1.5
"""It learns to suspect passages whose log-odds are this far short of a refusal."""


def fit_first_pass(backbone: Backbone, table: Table, read: Column, scores: Column, recipe: Recipe) -> Tensors:
    """`read` marks the passages to learn from, and `scores` has the log-odds of all."""
    ids = [tokenize(backbone, table.passages[index].text) for index in np.flatnonzero(read)]
    targets = torch.tensor(expit(3 * (scores[read] + _MARGIN)), dtype=torch.float32)
    steps = _ROUNDS * recipe.steps
    torch.manual_seed(recipe.seed)
    network = _Network(backbone)

    def loss(batch: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(network([ids[each] for each in batch]), targets[batch])

    batches = with_progress(torch.randint(len(ids), (steps, recipe.batch)), "First pass", steps)
    descend(torch.optim.AdamW(network.parameters(), _RATE), map(loss, batches), steps)
    suspicion = np.full(len(read), -np.inf)
    with torch.no_grad():
        suspicion[read] = torch.cat([network(ids[start : start + 1024]) for start in range(0, len(ids), 1024)])
    own = table.english == (backbone == ENGLISH)
    zero = np.quantile(suspicion[own & table.is_window & ~table.malicious], 1 - recipe.suspected)
    tensors = {
        "adapter.cues.weight": _GAIN * network.cues.weight,
        "adapter.cues.bias": _GAIN * network.cues.bias,
        "head.skim.weight": network.skim.weight * network.gains,
        "head.skim.bias": network.skim.bias - zero,
    }
    caught = suspicion[own & table.malicious & (scores > 0)]
    if backbone == ENGLISH and len(caught):  # In languages that it has hardly seen, it is too weak to clear anything.
        floor = min(np.quantile(suspicion[table.ordinary], recipe.cleared), np.quantile(caught, recipe.lost))
        tensors["head.skim.floor"] = torch.tensor([floor - zero])
    return {f"{backbone.name}.{name}": tensor.detach().float().numpy() for name, tensor in tensors.items()}


class _Network(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.words = torch.from_numpy(load_file(backbone.fetch("model.safetensors"))[WORDS])
        self.cues = nn.Linear(self.words.shape[1], _CUES)
        self.skim = nn.Linear(2 * _CUES, 1)
        self.gains = torch.tensor([1, _MEAN_GAIN]).repeat_interleave(_CUES)

    def forward(self, passages: Sequence[Ids]) -> Tensor:
        tokens, places = map(torch.from_numpy, np.unique(np.concatenate(passages), return_inverse=True))
        cues = (_GAIN * self.cues(self.words[tokens])).clamp(0, 1)
        starts = torch.tensor(np.cumsum([0, *map(len, passages[:-1])]))
        pooled = [nn.functional.embedding_bag(places, cues, starts, mode=mode) for mode in ("max", "mean")]
        suspicion: Tensor = self.skim(torch.cat(pooled, dim=1) * self.gains)[:, 0]
        return suspicion
