"""The training loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from watchman_guard.training.embedded.network import Network
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.sampler import Sample, Sampler

_WARM_UP = 0.05
_CHAINS = 32
_SKIM_MARGIN = 2.0
"""The first pass learns to suspect passages whose score is this far short of a refusal."""


def fit(network: Network, sampler: Sampler, recipe: Recipe, progress: Callable[[float], None]) -> None:
    """Train `network` in place. `progress` gets each step's loss."""
    trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    weights = list(trained.values())
    groups = [
        {"params": [weight for name, weight in trained.items() if (".lora_" in name) == is_adapter], "lr": rate}
        for is_adapter, rate in ((True, recipe.adapter_rate), (False, recipe.head_rate))
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate((step + 0.5) / recipe.steps))
    network.train()
    for step in range(recipe.steps):
        loss = _loss(network, sampler.batch(), recipe, step / recipe.steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        network.keep_monotone()
        progress(loss.item())
    network.eval()


def joined(evidence: Tensor, sizes: Sequence[int]) -> Tensor:
    """The elementwise maximum of each run of rows."""
    owners = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)).to(evidence.device)
    states = evidence.new_zeros(len(sizes), evidence.shape[1])
    return states.scatter_reduce(0, owners[:, None].expand_as(evidence), evidence, "amax")


def _rate(done: float) -> float:
    return max(0.0, min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))


def _loss(network: Network, samples: Sequence[Sample], recipe: Recipe, done: float) -> Tensor:
    read = network.read([passage for sample in samples for passage in sample.passages])
    states = joined(read.evidence, [len(sample.passages) for sample in samples])
    malicious = torch.tensor([sample.pool == "malicious" for sample in samples], device=states.device)
    categories = torch.tensor([sample.category for sample in samples], device=states.device)
    benign = states * ~malicious[:, None]
    # Look-alikes are rare in real chats. Fifty at once would teach that no topic is ever evidence.
    ordinary = benign * torch.tensor([sample.pool != "lookalike" for sample in samples], device=states.device)[:, None]
    telling = torch.sigmoid(network.score(read.evidence).detach() + _SKIM_MARGIN)
    category_loss = cross_entropy(network.category(states), categories, ignore_index=-1, reduction="sum") / len(samples)
    return (
        binary_cross_entropy_with_logits(network.score(states), malicious.float())
        # Phased in: at full weight from the start, it silences the evidence before any is learned.
        + min(2 * done, 1) * recipe.chains * softplus(network.score(_chains(ordinary))).mean()
        + recipe.sparsity * benign.mean()
        + 0.2 * category_loss
        + 0.3 * binary_cross_entropy_with_logits(read.suspicion, telling)
    )


def _chains(benign: Tensor) -> Tensor:
    """Long chats, at no cost to the encoders: joins of random subsets of a step's benign conversations."""
    shares = torch.linspace(0.05, 0.5, _CHAINS, device=benign.device)
    members = torch.rand(_CHAINS, len(benign), device=benign.device) < shares[:, None]
    return (members[:, :, None] * benign).amax(dim=1)
