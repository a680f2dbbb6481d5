"""Gradient descent, at a rate that falls to zero."""

from collections.abc import Iterable

import torch
from torch import Tensor


def descend(optimiser: torch.optim.Optimizer, losses: Iterable[Tensor], steps: int) -> None:
    """`losses` must be lazy: each is computed with the weights that the step before it left."""
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for loss in losses:
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
