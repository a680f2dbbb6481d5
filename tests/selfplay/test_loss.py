"""The trainer's packed, batched loss against Equation 5 written out a token at a time."""

from random import Random

import pytest
import torch

from watchman_guard.classifiers.defender_local import load_codec
from watchman_guard.training.selfplay.bipolicy import ANCHOR
from watchman_guard.training.selfplay.cosine import episode_cosines
from watchman_guard.training.selfplay.demonstrations import rehearsal, warm_start
from watchman_guard.training.selfplay.game import Role
from watchman_guard.training.selfplay.rewards import advantages
from watchman_guard.training.selfplay.rollout import Deal, Match

CLIP, BETA, TEMPERATURE = 0.2, 0.3, 0.8


def played(trainer, arena, role):
    seeds = trainer.training.malicious[:3] + trainer.training.benign[:1]
    episodes = arena.play([Deal(seed, str(copy)) for seed in seeds for copy in range(3)], Match())
    return [samples for samples in advantages(episodes, role, trainer.game.rewards) if samples]


def direct_log_probs(policy, adapter, samples, temperature=TEMPERATURE):
    found = []
    with policy.playing(adapter):
        for segment, *_ in samples:
            logits = policy.model(torch.tensor([segment.tokens], device=policy.device)).logits[0] / temperature
            for position, allowed, _ in segment.picks:
                row = logits[position - 1]
                found.append(row[segment.tokens[position]] - row[list(allowed) or slice(None)].logsumexp(0))
    return found


def direct_loss(policy, role, episodes, olds):
    objective, clipped = 0, 0
    for samples, old in zip(episodes, olds, strict=True):
        with torch.no_grad():
            reference = direct_log_probs(policy, ANCHOR if role is Role.DEFENDER else None, samples)
        gains = [sample.advantage for sample in samples for _ in sample.segment.picks]
        for now, before, base, gain in zip(direct_log_probs(policy, role, samples), old, reference, gains, strict=True):
            ratio, odds = now.exp() / before.exp(), base.exp() / now.exp()
            bounded = min(max(ratio, 1 - CLIP), 1 + CLIP)
            clipped += bool(bounded * gain < ratio * gain)
            objective += (min(ratio * gain, bounded * gain) - BETA * (odds - odds.log() - 1)) / len(gains)
    return -objective / len(episodes), clipped


@pytest.mark.parametrize("role", Role)
@pytest.mark.parametrize("free", [False, True])
def test_the_loss_and_its_gradient_match_a_direct_computation(train, recipe, tmp_path, monkeypatch, role, free):
    game = {"game": "selfplay.games:FreeWriting", "defender_chooses": False} if free else {}
    trainer, arena = train(recipe(epochs=2, batch_size=3, temperature=TEMPERATURE, **game), tmp_path)
    policy, episodes = trainer.policy, played(trainer, arena, role)
    # A random model's free text earns equal rewards, so the advantages are replaced by some of each sign.
    episodes = [[s._replace(advantage=(-1.0) ** n * (1 + s.segment.turn)) for s in e] for n, e in enumerate(episodes)]
    with torch.no_grad():
        olds = [direct_log_probs(policy, role, samples) for samples in episodes]
    before, epochs, descend = policy.adapters(), [], trainer._descend

    def check_then_descend(optimizer, rate):
        weights = policy.parameters(role)
        found = [weight.grad.clone() for weight in weights]
        with torch.enable_grad():
            loss, clipped = direct_loss(policy, role, episodes, olds)
        torch.testing.assert_close(found, list(torch.autograd.grad(loss, weights)), rtol=1e-3, atol=1e-4)
        epochs.append((loss.item(), clipped))
        descend(optimizer, rate)

    monkeypatch.setattr(trainer, "_descend", check_then_descend)
    loss = trainer.update(role, [sample for samples in episodes for sample in samples], BETA, 0.03)

    assert loss == pytest.approx(epochs[1][0], abs=1e-4)
    assert [clipped > 0 for _, clipped in epochs] == [False, True]
    for each, adapter in policy.adapters().items():
        assert all(torch.equal(weight, before[each][name]) for name, weight in adapter.items()) == (each is not role)


def test_the_cosine_is_one_for_equal_gradients_and_leaves_the_base_frozen(trained):
    trainer, arena = trained
    samples = [sample._replace(advantage=1.0) for sample in played(trainer, arena, Role.DEFENDER)[0]]
    opposed = [sample._replace(advantage=-1.0) for sample in samples]
    same, opposite = (episode_cosines(trainer.policy, samples, other) for other in (samples, opposed))
    assert same[0] == pytest.approx(1, abs=1e-4)
    assert opposite == pytest.approx([-value for value in same], abs=1e-4)
    assert abs(same[2]) < same[1] < 1
    assert not any(weight.requires_grad for weight in trainer.policy.adapted_base_weights())


def test_demonstrations_say_nothing_about_when_to_refuse(trained, tiny_base):
    trainer, codec = trained[0], load_codec(str(tiny_base), None)
    game, seeds, (refusal, *_) = trainer.game, trainer.training.benign[:4], codec.encode(trainer.game.refusal)
    shown = [sample for seed in seeds for sample in warm_start(game, codec, seed, 0.25, Random(0))]
    assert [(s.tokens[s.picks[0].position] == refusal, weight) for s, _, weight in shown] == [(0, 0.75), (1, 0.25)] * 12

    openings = [each._replace(picks=each.picks[:1]) for each, *_ in rehearsal(game, codec, seeds, 1.0)]
    before = trainer.policy.log_probs(openings)
    head = trainer.policy.model.get_output_embeddings()
    with head.register_forward_hook(
        lambda *call: call[2] + 9 * (torch.arange(head.out_features) == refusal).to(call[2])
    ):
        torch.testing.assert_close(trainer.policy.log_probs(openings), before)
