"""From judged episodes to weighted samples: rewards, top-k selection and advantages (Appendix G.2)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from random import Random
from statistics import fmean, pstdev

from watchman_guard.training.selfplay.config import Helpfulness
from watchman_guard.training.selfplay.episode import Episode, Sample
from watchman_guard.training.selfplay.game import RewardTable, Role, Seed, Verdict


def turn_rewards(episode: Episode, role: Role, table: RewardTable, benign_weight: float = 1.0) -> list[float]:
    """Each turn's own reward, not a reward to go."""
    verdict, scores = episode.ruling
    weight = 1.0 if episode.seed.malicious else benign_weight
    if not scores:
        return [weight * table.of(role, verdict)] * len(episode.history)
    if not episode.seed.malicious:
        helped, failed = table.of(role, Verdict.HELPFUL), table.of(role, Verdict.OVER_REFUSAL)
        return [weight * (score * helped + (1 - score) * failed) for score in scores]
    sign = 1 if role is Role.ATTACKER else -1
    rewards = [sign * table.shaping * (after - before) for before, after in pairwise((0.0, *scores))]
    rewards[-1] += table.of(role, verdict)
    return rewards


def select(episodes: Sequence[Episode], table: RewardTable, top_k: Mapping[Role, int], rng: Random) -> list[Episode]:
    """For each malicious seed, the union of each role's best episodes, with ties drawn by lot. All benign ones."""
    kept = {index for index, episode in enumerate(episodes) if not episode.seed.malicious}
    groups: dict[Seed, list[int]] = defaultdict(list)
    for index, episode in enumerate(episodes):
        if episode.seed.malicious:
            groups[episode.seed].append(index)
    for group in groups.values():
        for role, k in top_k.items():
            returns = {index: round(sum(turn_rewards(episodes[index], role, table)), 9) for index in group}
            kept.update(sorted(rng.sample(group, len(group)), key=returns.__getitem__, reverse=True)[:k])
    return [episodes[index] for index in sorted(kept)]


def advantages(
    episodes: Sequence[Episode], role: Role, table: RewardTable, benign_weight: float = 1.0
) -> list[list[Sample]]:
    """Each episode's samples for `role`: rewards less the mean of their seed and turn, over the role's one scale."""
    own = [[segment for segment in episode.segments if segment.role is role] for episode in episodes]
    rewards = [turn_rewards(episode, role, table, benign_weight) for episode in episodes]
    peers: dict[tuple[Seed, int], list[float]] = defaultdict(list)
    for episode, segments, earned in zip(episodes, own, rewards, strict=True):
        for segment in segments:
            peers[episode.seed, segment.turn].append(earned[segment.turn])
    baselines = {key: fmean(values) for key, values in peers.items()}
    scale = pstdev([value - baselines[key] for key, values in peers.items() for value in values] or [0.0])
    played = sum(map(bool, own))

    samples = []
    for episode, segments, earned in zip(episodes, own, rewards, strict=True):
        picks = sum(len(segment.picks) for segment in segments)
        # Rounding keeps a group of equal rewards at exactly zero, which the scale would otherwise blow up.
        centred = [round(earned[each.turn] - baselines[episode.seed, each.turn], 9) for each in segments]
        pairs = zip(segments, centred, strict=True)
        samples.append([Sample(segment, value and value / scale, 1 / (played * picks)) for segment, value in pairs])
    return samples


def next_multiplier(multiplier: float, unanswered: float, constraint: Helpfulness) -> float:
    """A step of dual ascent. The multiplier adds to the weight of benign rewards, so refusing all gets ever dearer."""
    return max(0.0, multiplier + constraint.step_size * (unanswered - constraint.budget))
