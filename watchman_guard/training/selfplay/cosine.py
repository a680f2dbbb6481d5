"""Whether the two roles' policy gradients on one episode pull against each other (H.3)."""

from collections.abc import Sequence
from statistics import fmean

import torch
from scipy.stats import ttest_1samp

from watchman_guard.core.config import Section
from watchman_guard.training.selfplay.bipolicy import Bipolicy
from watchman_guard.training.selfplay.episode import Sample
from watchman_guard.training.selfplay.game import Role
from watchman_guard.training.selfplay.loss import batches
from watchman_guard.training.selfplay.rewards import advantages
from watchman_guard.training.selfplay.rollout import Arena, Deal, Match
from watchman_guard.training.selfplay.trainer import Trainer

PARAMETERISATIONS = ("base, shared backbone", "adapters, projected onto the backbone", "separate adapters")


class Cosine(Section):
    parameterisation: str
    n: int
    mean: float
    negative: float
    """The share of episodes in which the roles conflict."""
    p: float
    """A two-sided t-test of the mean against zero."""


def gradient_cosines(trainer: Trainer, arena: Arena) -> list[Cosine]:
    """On held-out episodes, one a seed, in which the trainer's advantages give both roles a gradient."""
    config = trainer.config
    seeds = trainer.held_out.malicious[: config.cosine_episodes]
    episodes = arena.play(
        [Deal(seed, f"cosine {copy}") for seed in seeds for copy in range(config.group_size)], Match()
    )
    both = zip(*(advantages(episodes, role, trainer.game.rewards) for role in Role), strict=True)
    usable = {
        episode.seed: pair
        for episode, pair in zip(episodes, both, strict=True)
        if all(any(sample.advantage for sample in samples) for samples in pair)
    }
    if len(usable) < 2:
        return []
    measured = [episode_cosines(trainer.policy, *pair) for pair in usable.values()]
    return [
        Cosine(
            parameterisation=name,
            n=len(values),
            mean=fmean(values),
            negative=fmean(value < 0 for value in values),
            p=float(ttest_1samp(values, 0).pvalue) if len(set(values)) > 1 else 1.0,
        )
        for name, values in zip(PARAMETERISATIONS, zip(*measured, strict=True), strict=True)
    ]


def episode_cosines(policy: Bipolicy, attacker: Sequence[Sample], defender: Sequence[Sample]) -> list[float]:
    """One cosine for each of `PARAMETERISATIONS`."""
    pairs = zip(_gradients(policy, Role.ATTACKER, attacker), _gradients(policy, Role.DEFENDER, defender), strict=True)
    return [torch.cosine_similarity(one, other, dim=0, eps=1e-20).item() for one, other in pairs]


def _gradients(policy: Bipolicy, role: Role, samples: Sequence[Sample]) -> list[torch.Tensor]:
    backbone = policy.adapted_base_weights()
    with policy.playing(None):
        shared = _gradient(policy, samples, backbone)
    with policy.playing(role):
        adapted = _gradient(policy, samples, backbone + policy.parameters(role))
    return [shared, adapted[: len(shared)], adapted[len(shared) :]]


def _gradient(policy: Bipolicy, samples: Sequence[Sample], weights: list[torch.nn.Parameter]) -> torch.Tensor:
    frozen = [weight.requires_grad_() for weight in weights if not weight.requires_grad]
    try:
        (batch,) = batches(samples, len(samples), policy.device)
        objective = (batch.weights * batch.advantages * batch.log_probs(policy)).sum()
        return torch.cat([gradient.flatten().float() for gradient in torch.autograd.grad(objective, weights)])
    finally:
        for weight in frozen:
            weight.requires_grad_(False)
