"""The GRPO objective of Equation 5, and its gradient over a step's samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from watchman_guard.classifiers.defender_card import pack
from watchman_guard.training.selfplay.bipolicy import Bipolicy
from watchman_guard.training.selfplay.episode import Sample


class Batch(NamedTuple):
    """Samples for one forward pass. The tensors have an entry for each pick."""

    samples: list[Sample]
    advantages: Tensor
    weights: Tensor

    def log_probs(self, policy: Bipolicy) -> Tensor:
        return policy.log_probs([sample.segment for sample in self.samples])


def batches(samples: Sequence[Sample], size: int, device: torch.device) -> Iterator[Batch]:
    """Batches of at most `size` sequences of similar length."""
    rows, row_of = pack([sample.segment.context for sample in samples])
    by_row = defaultdict(list)
    for sample, row in zip(samples, row_of, strict=True):
        by_row[row].append(sample)
    order = sorted(by_row, key=lambda row: len(rows[row]))
    for start in range(0, len(order), size):
        chunk = [sample for row in order[start : start + size] for sample in by_row[row]]
        per_pick = [(sample.advantage, sample.weight) for sample in chunk for _ in sample.segment.picks]
        yield Batch(chunk, *torch.tensor(per_pick, device=device).T)


def k3(log_probs: Tensor, reference: Tensor) -> Tensor:
    """Schulman's estimate of KL(policy ‖ reference): unbiased, and never negative."""
    gap = reference - log_probs
    return gap.exp() - gap - 1


def grpo_loss(
    batch: Batch, log_probs: Tensor, old: Tensor, reference: Tensor | None, clip: float, beta: float
) -> Tensor:
    """This batch's share of −J. `old` is from the policy that played, and `reference` from where it started."""
    ratio = (log_probs - old).exp()
    objective = torch.minimum(ratio * batch.advantages, ratio.clamp(1 - clip, 1 + clip) * batch.advantages)
    if reference is not None:
        objective = objective - beta * k3(log_probs, reference)
    return -(batch.weights * objective).sum()
