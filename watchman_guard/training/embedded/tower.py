"""One encoder in torch: a backbone, its adapter, and the layers that read its embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoModel

from watchman_guard.classifiers.embedded.backbones import HIDDEN, Backbone
from watchman_guard.classifiers.embedded.tokens import Ids

GAIN = 24.0
"""Embeddings have unit length, so their layers need large weights, which an optimiser reaches slowly."""
CUE_GAIN = 8.0
_CUES = 64
_ROW = 128


class Packed(NamedTuple):
    """Passages laid end to end in rows, which wastes far less than padding each to the longest."""

    ids: Tensor
    positions: Tensor
    owners: Tensor
    """The passage of each token. Padding belongs to one past the last."""
    passages: int


class Tower(nn.Module):
    def __init__(self, backbone: Backbone, rank: int, width: int) -> None:
        super().__init__()
        backbone.fetch("config.json")
        pretrained = AutoModel.from_pretrained(backbone.fetch("model.safetensors").parent)
        targets = ["query", "key", "value", "output.dense", "intermediate.dense"]
        self.words = pretrained.get_input_embeddings()
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=targets)
        self.encoder = get_peft_model(pretrained, config)
        self.evidence = nn.Linear(HIDDEN, width)
        self.cues = nn.Linear(HIDDEN, _CUES)
        self.skim = nn.Linear(_CUES, 1)
        nn.init.constant_(self.evidence.bias, -4 / GAIN)

    def embed(self, packed: Packed) -> Tensor:
        together = packed.owners[:, None, :, None] == packed.owners[:, None, None, :]
        with torch.autocast(packed.ids.device.type, torch.bfloat16):
            tokens = self.encoder(input_ids=packed.ids, position_ids=packed.positions, attention_mask=together)[0]
        sums = torch.zeros(packed.passages + 1, tokens.shape[-1], device=tokens.device)
        return nn.functional.normalize(sums.index_add(0, packed.owners.flatten(), tokens.flatten(0, 1).float())[:-1])

    def suspicion(self, packed: Packed) -> Tensor:
        cues = (CUE_GAIN * self.cues(self.words(packed.ids.flatten()))).clamp(0, 1)
        owners = packed.owners.reshape(-1, 1).expand_as(cues)
        strongest = cues.new_zeros(packed.passages + 1, _CUES).scatter_reduce(0, owners, cues, "amax")
        scores: Tensor = self.skim(strongest[:-1])[:, 0]
        return scores

    def pack(self, passages: Sequence[Ids]) -> Packed:
        passages = [ids[:512] for ids in passages]
        length = max(_ROW, *map(len, passages))
        ids, positions, owners = grid = np.zeros((3, len(passages), length), np.int64)
        owners[:] = len(passages)
        used = np.zeros(len(passages), int)
        for index in np.argsort([-len(passage) for passage in passages], kind="stable"):
            size = len(passages[index])
            row = int(np.argmax(used + size <= length))
            place = np.s_[row, used[row] : used[row] + size]
            ids[place], positions[place], owners[place] = passages[index], np.arange(size), index
            used[row] += size
        packed = torch.from_numpy(grid[:, used > 0]).to(self.skim.weight.device)
        return Packed(packed[0], packed[1], packed[2], len(passages))
