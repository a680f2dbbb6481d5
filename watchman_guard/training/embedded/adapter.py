"""Adapting the two small encoders to a team's labels with LoRA, for distinctions that their embeddings do not draw."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoModel

from watchman_guard.classifiers.embedded.backbones import POSITIONS, SCREENS, Backbone
from watchman_guard.classifiers.embedded.model import Model, Tensors
from watchman_guard.errors import DataError
from watchman_guard.training.embedded.adapt import adapt_head, labelled_windows, usual_windows
from watchman_guard.training.embedded.descent import descend
from watchman_guard.training.embedded.embeddings import embed, with_progress
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.routing import tokenize
from watchman_guard.training.embedded.rows import Row

_RANK = 16
_ADAPTER_RATE = 1e-3
_PROBE_RATE = 1e-2
_GAIN = 12.0
"""Embeddings have unit length, so a layer on them needs large weights, which an optimiser reaches slowly."""
_ANCHOR = 10.0
"""The cost of moving an embedding. The shipped heads were fitted on the embeddings as they are."""


def adapt_encoders(model: Model, rows: Sequence[Row], recipe: Recipe) -> Model:
    """The adapters draw the labels apart, and adapt.py's probes are then fitted on what they give."""
    random = Random(recipe.seed)
    malicious, benign = (labelled_windows(rows, label, random) for label in (True, False))
    if not (malicious and benign):
        raise DataError("the adapter learns to tell `malicious` from `benign`, so DATA needs both. Or use `--fit head`")
    sides = (malicious, benign, [[text] for text in usual_windows(random)])
    tensors = dict(model.tensors)
    for backbone in SCREENS:
        tensors |= _fit(backbone, sides, recipe, random)
    return adapt_head(Model(model.about, tensors), rows, recipe.seed)


class Tower(nn.Module):
    """An encoder in torch, with an adapter that starts at no change."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        backbone.fetch("config.json")
        pretrained = AutoModel.from_pretrained(backbone.fetch("model.safetensors").parent, attn_implementation="eager")
        targets = ["query", "key", "value", "output.dense", "intermediate.dense"]
        self.encoder = get_peft_model(pretrained, LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=targets))
        self.probe = nn.Linear(pretrained.config.hidden_size, 1)
        self._backbone = backbone

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Texts of like length go through together, which wastes little on padding."""
        ids = [torch.from_numpy(tokenize(self._backbone, text)[:POSITIONS]) for text in texts]
        order = torch.tensor(list(map(len, ids))).argsort()
        return torch.cat([self._embed([ids[each] for each in part]) for part in order.chunk(4)])[order.argsort()]

    def adapter(self) -> Tensors:
        prefix = f"{self._backbone.name}.adapter"
        return {
            f"{prefix}.{name.removesuffix('.default.weight')}": weight.detach().cpu().numpy().astype(np.float16)
            for name, weight in self.encoder.get_base_model().named_parameters()
            if ".lora_" in name
        }

    def _embed(self, ids: list[Tensor]) -> Tensor:
        padded = nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-1).to(self.probe.weight.device)
        mask = padded >= 0
        tokens = self.encoder(input_ids=padded * mask, attention_mask=mask)[0]
        return nn.functional.normalize((tokens * mask[..., None]).sum(dim=1))


def _fit(backbone: Backbone, sides: Sequence[list[list[str]]], recipe: Recipe, random: Random) -> Tensors:
    """`sides` has the windows of the malicious conversations, then those of two kinds of benign ones."""
    torch.manual_seed(recipe.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tower = Tower(backbone).to(device).eval()
    texts = list(dict.fromkeys(text for side in sides for windows in side for text in windows))
    anchors = dict(zip(texts, torch.from_numpy(embed(backbone, texts)).to(device), strict=True))
    rates = {tower.encoder: _ADAPTER_RATE, tower.probe: _PROBE_RATE}
    optimiser = torch.optim.AdamW([{"params": part.parameters(), "lr": rate} for part, rate in rates.items()])
    count = recipe.batch // len(sides)
    labels = (torch.arange(count * len(sides), device=device) < count).float()

    def loss() -> Tensor:
        batch = [random.choice(windows) for side in sides for windows in random.choices(side, k=count)]
        embeddings = tower(batch)
        moved = 1 - nn.functional.cosine_similarity(embeddings, torch.stack([anchors[text] for text in batch]))
        wrong = nn.functional.binary_cross_entropy_with_logits(_GAIN * tower.probe(embeddings)[:, 0], labels)
        return wrong + _ANCHOR * moved.mean()

    steps = with_progress(range(recipe.steps), f"Adapter: {backbone.name}", recipe.steps)
    descend(optimiser, (loss() for _ in steps), recipe.steps)
    return tower.adapter()
