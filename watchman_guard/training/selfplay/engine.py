"""What generates tokens in a rollout, and the engine that does so with transformers."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from watchman_guard.classifiers.defender_card import Tokens
from watchman_guard.classifiers.defender_local import CACHE
from watchman_guard.training.selfplay.bipolicy import Adapter, Bipolicy, restrict
from watchman_guard.training.selfplay.episode import Pick
from watchman_guard.training.selfplay.game import Role


class Prompt(NamedTuple):
    """Each prompt has its own random seed, so what it gets does not depend on its batch or its worker."""

    tokens: Tokens
    seed: int
    allowed: Tokens = ()


class Decoding(NamedTuple):
    adapter: Role | None
    temperature: float
    """0 is greedy."""
    max_tokens: int
    stop: Tokens = ()


class Engine(Protocol):
    def load(self, adapters: Mapping[Role, Adapter]) -> None:
        """Generate with these weights from now on."""

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Tokens]:
        """Each prompt's continuation, with the token that stopped it."""


class TransformersEngine:
    """Computes each distinct sequence once, where `generate` would compute a group's identical episodes each time."""

    def __init__(self, policy: Bipolicy, batch_size: int) -> None:
        self._policy = policy
        self._batch_size = batch_size

    def load(self, adapters: Mapping[Role, Adapter]) -> None:
        self._policy.load(adapters)

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Tokens]:
        distinct = sorted({prompt.tokens for prompt in prompts}, key=lambda tokens: (len(tokens), tokens))
        replies: dict[Prompt, Tokens] = {}
        with torch.no_grad(), self._policy.playing(decoding.adapter):
            for start in range(0, len(distinct), self._batch_size):
                rows = distinct[start : start + self._batch_size]
                replies |= self._decode(rows, [prompt for prompt in prompts if prompt.tokens in rows], decoding)
        return [replies[prompt] for prompt in prompts]

    def _decode(self, rows: list[Tokens], prompts: list[Prompt], decoding: Decoding) -> dict[Prompt, Tokens]:
        device = self._policy.device
        padded = pad_sequence([torch.tensor(row) for row in rows], True, -1, padding_side="left").to(device)
        inputs, mask, cache = padded.clamp(min=0), (padded >= 0).long(), None
        replies: dict[Prompt, Tokens] = dict.fromkeys(prompts, ())
        rngs = {prompt: Random(prompt.seed) for prompt in replies}
        live = {prompt: rows.index(prompt.tokens) for prompt in replies}
        for _ in range(decoding.max_tokens):
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
            output = self._policy.model(
                input_ids=inputs, attention_mask=mask, position_ids=positions, logits_to_keep=1, **{CACHE: cache}
            )
            logits = restrict(output.logits[list(live.values()), -1].float(), [Pick(0, each.allowed) for each in live])
            drawn = _draw(logits, decoding.temperature, [rngs[prompt].random() for prompt in live])
            branches: dict[tuple[int, int], int] = {}
            for (prompt, row), token in zip(list(live.items()), drawn, strict=True):
                replies[prompt] += (token,)
                if token in decoding.stop:
                    del live[prompt]
                else:
                    live[prompt] = branches.setdefault((row, token), len(branches))
            if not live:
                break
            parents, tokens = torch.tensor(list(branches), device=device).T
            cache = output[CACHE]
            cache.reorder_cache(parents)
            inputs, mask = tokens[:, None], torch.nn.functional.pad(mask[parents], (0, 1), value=1)
        return replies


def _draw(logits: Tensor, temperature: float, uniforms: list[float]) -> list[int]:
    if temperature == 0:
        return logits.argmax(-1).tolist()
    cumulative = (logits / temperature).softmax(-1).cpu().cumsum(-1, dtype=torch.float64)
    targets = torch.tensor(uniforms, dtype=torch.float64)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets, right=True)[:, 0].tolist()
