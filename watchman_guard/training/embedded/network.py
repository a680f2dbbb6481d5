"""The whole classifier in torch, and its conversion to and from a stored model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from watchman_guard.classifiers.embedded.backbones import BACKBONES
from watchman_guard.classifiers.embedded.model import Tensors
from watchman_guard.classifiers.embedded.tokens import Passage
from watchman_guard.training.embedded.categories import CATEGORIES
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.tower import CUE_GAIN, GAIN, Packed, Tower

_RISK_GAIN = 8.0


class Read(NamedTuple):
    """One row for each passage."""

    evidence: Tensor
    suspicion: Tensor


class Network(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.towers = {backbone: Tower(backbone, recipe.rank, recipe.width) for backbone in BACKBONES}
        for backbone, tower in self.towers.items():
            self.add_module(backbone.name, tower)
        self.risk = nn.Linear(recipe.width, recipe.sums)
        self.category = nn.Linear(recipe.width, len(CATEGORIES))
        with torch.no_grad():
            self.risk.weight.copy_(0.3 * torch.rand_like(self.risk.weight) * (torch.rand_like(self.risk.weight) < 0.2))
            self.risk.bias.fill_(-6 / _RISK_GAIN)

    def read(self, passages: Sequence[Passage]) -> Read:
        parts, order = [], []
        for places, tower, packed in self.packed(passages):
            embeddings = tower.embed(packed)
            evidence = torch.sigmoid(GAIN * tower.evidence(embeddings))
            parts.append(Read(evidence, tower.suspicion(packed)))
            order += places
        restore = torch.from_numpy(np.argsort(order)).to(self.risk.weight.device)
        return Read(*(torch.cat(column)[restore] for column in zip(*parts, strict=True)))

    def packed(self, passages: Sequence[Passage]) -> Iterator[tuple[list[int], Tower, Packed]]:
        for backbone, tower in self.towers.items():
            if places := [place for place, passage in enumerate(passages) if passage.backbone == backbone]:
                yield places, tower, tower.pack([passages[place].ids for place in places])

    def score(self, evidence: Tensor) -> Tensor:
        return torch.logsumexp(_RISK_GAIN * self.risk(evidence), dim=-1)

    @torch.no_grad()
    def keep_monotone(self) -> None:
        self.risk.weight.clamp_(min=0)

    def export(self) -> Tensors:
        return {
            name: (gain * weight).detach().cpu().numpy().astype(np.float16 if ".lora_" in name else np.float32)
            for name, weight, gain in self._stored()
        }

    @torch.no_grad()
    def restore(self, tensors: Tensors) -> None:
        for name, weight, gain in self._stored():
            weight.copy_(torch.from_numpy(tensors[name].astype(np.float32)) / gain)

    def _stored(self) -> Iterator[tuple[str, Tensor, float]]:
        """Each trained weight, with its name in a model file and the gain that is folded into it there."""
        layers = [("head.risk", self.risk, _RISK_GAIN), ("head.category", self.category, 1.0)]
        for backbone, tower in self.towers.items():
            layers += [
                (f"{backbone.name}.head.evidence", tower.evidence, GAIN),
                (f"{backbone.name}.head.skim", tower.skim, 1.0),
                (f"{backbone.name}.adapter.cues", tower.cues, CUE_GAIN),
            ]
            for name, weight in tower.encoder.get_base_model().named_parameters():
                if ".lora_" in name:
                    yield f"{backbone.name}.adapter.{name.removesuffix('.default.weight')}", weight, 1.0
        for name, layer, gain in layers:
            yield f"{name}.weight", layer.weight, gain
            yield f"{name}.bias", layer.bias, gain
