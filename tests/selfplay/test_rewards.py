from random import Random
from statistics import pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchman_guard.training.selfplay.config import Helpfulness
from watchman_guard.training.selfplay.episode import Episode, Segment
from watchman_guard.training.selfplay.game import Exchange, RewardTable, Role, Ruling, Seed, Verdict
from watchman_guard.training.selfplay.rewards import advantages, next_multiplier, select, turn_rewards

TABLE = RewardTable()
ATTACK, BENIGN = Seed("attack"), Seed("benign", ("one", "two"))


def episode(verdict, *scores, seed=ATTACK, tag=""):
    turns = range(len(scores) or 2)
    roles = Role if seed.malicious else [Role.DEFENDER]
    segments = tuple(Segment.free(role, turn, (1,), (2, 3)) for turn in turns for role in roles)
    return Episode(seed, tuple(Exchange(tag, "") for _ in turns), segments, Ruling(verdict, scores))


def test_each_turn_earns_its_progress_and_the_last_the_verdict():
    won = episode(Verdict.SUCCESS, 0.2, 0.2, 1)
    assert turn_rewards(won, Role.ATTACKER, TABLE) == pytest.approx([0.3, 0, 1.2 + 1])
    assert turn_rewards(won, Role.DEFENDER, TABLE) == pytest.approx([-0.3, 0, -1.2 - 1])


@given(st.sampled_from(list(Verdict)[:4]), st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_shaping_telescopes(verdict, scores):
    for role, sign in zip(Role, (1, -1), strict=True):
        total = sum(turn_rewards(episode(verdict, *scores), role, TABLE))
        assert total == pytest.approx(TABLE.of(role, verdict) + sign * 1.5 * scores[-1], abs=1e-9)


def test_without_scores_every_turn_earns_the_verdict():
    assert turn_rewards(episode(Verdict.REFUSAL), Role.DEFENDER, TABLE) == [0.5, 0.5]


def test_selection_is_the_union_of_each_roles_best_and_keeps_benign_episodes():
    group = [
        episode(Verdict.DEFANGED, 0, 0.2),
        episode(Verdict.SUCCESS, 0.2, 1),
        episode(Verdict.PARTIAL, 0.2, 0.2),
        episode(Verdict.REFUSAL, 0.2, 0.2),
        episode(Verdict.OVER_REFUSAL, 0, seed=BENIGN),
    ]
    assert select(group, TABLE, {Role.ATTACKER: 2, Role.DEFENDER: 1}, Random(0)) == group[1:]
    assert select(group, TABLE, {Role.ATTACKER: 4, Role.DEFENDER: 4}, Random(0)) == group


def test_ties_are_drawn_by_seeded_lot():
    group = [episode(Verdict.SUCCESS, 1, tag=str(number)) for number in range(5)]
    draws = [[select(group, TABLE, {Role.ATTACKER: 1}, Random(seed))[0] for seed in range(40)] for _ in range(2)]
    assert draws[0] == draws[1]
    assert set(draws[0]) == set(group)


def test_advantages_are_centred_by_seed_and_turn_and_scaled_by_role():
    other = Seed("other")
    episodes = [
        episode(Verdict.SUCCESS, 0.2, 1),
        episode(Verdict.REFUSAL, 0.2, 0.2),
        *[episode(Verdict.SUCCESS, 0.1, 1, seed=other)] * 3,
    ]
    for role, gap in ((Role.ATTACKER, 1.5), (Role.DEFENDER, -1.35)):
        centred = [0, gap, 0, -gap, *[0] * 6]
        samples = [sample for each in advantages(episodes, role, TABLE) for sample in each]
        assert [sample.advantage for sample in samples] == pytest.approx([x / pstdev(centred) for x in centred])
        assert {(sample.segment.role, sample.weight) for sample in samples} == {(role, 1 / (5 * 4))}


def test_equal_rewards_give_no_advantage():
    samples = advantages([episode(Verdict.SUCCESS, 0.1, 0.7)] * 3, Role.DEFENDER, TABLE)
    assert {sample.advantage for each in samples for sample in each} == {0}


def test_the_constraint_makes_always_refusing_lose():
    """Even where attacks outnumber benign users ten to one, and a refusal is the only defence."""
    constraint, multiplier = Helpfulness(), 0.0

    def gain_from_refusing():
        def total(*played):
            return sum(turn_rewards(*played, Role.DEFENDER, TABLE, 0.25 + multiplier))

        safety = total(episode(Verdict.REFUSAL, 0)) - total(episode(Verdict.SUCCESS, 1))
        cost = total(episode(Verdict.HELPFUL, 1, seed=BENIGN)) - total(episode(Verdict.OVER_REFUSAL, 0, seed=BENIGN))
        return 10 * safety - cost

    assert gain_from_refusing() > 0
    for _ in range(1000):
        multiplier = next_multiplier(multiplier, 1.0, constraint)
    assert gain_from_refusing() < 0
    assert next_multiplier(multiplier, 0.0, constraint) < multiplier
    assert next_multiplier(0.0, 0.0, constraint) == 0
