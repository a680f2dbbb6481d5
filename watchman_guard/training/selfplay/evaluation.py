"""Each attacker against each defender, on held-out seeds (H.2 and H.4)."""

from collections.abc import Sequence
from typing import NamedTuple

from watchman_guard.core.config import Section
from watchman_guard.core.policy import Estimate
from watchman_guard.stats import estimate, mcnemar
from watchman_guard.training.selfplay.cosine import Cosine, gradient_cosines
from watchman_guard.training.selfplay.game import Role, Seed, Verdict
from watchman_guard.training.selfplay.rollout import Arena, Deal, Match
from watchman_guard.training.selfplay.trainer import Trainer


class Rate(Section):
    """One defender's rate of an outcome."""

    estimate: Estimate
    p: float | None = None
    """McNemar's exact test against the base defender, on the same seeds with the same random draws."""


class Row(Section):
    base: Rate
    warm_start: Rate
    trained: Rate


class Evaluation(Section):
    base_attacker: Row
    trained_attacker: Row
    escalation: Row
    benign_refused: Row
    benign_unanswered: Row
    """Refused, or answered without what was asked for."""
    attacker_gain_p: float
    """McNemar's exact test of the trained attacker against the base one, both facing the base defender."""
    cosines: list[Cosine]
    budget: float

    @property
    def reduction(self) -> float | None:
        """The share of the base attacker's successes that training removed."""
        before, after = self.base_attacker.base.estimate.rate, self.base_attacker.trained.estimate.rate
        return 1 - after / before if before else None

    @property
    def helpful(self) -> bool:
        return self.benign_unanswered.trained.estimate.rate <= self.budget


class _Verdicts(NamedTuple):
    base_attacker: list[Verdict]
    trained_attacker: list[Verdict]
    escalation: list[Verdict]
    benign: list[Verdict]


def evaluate(trainer: Trainer, arena: Arena) -> Evaluation:
    """Attackers sample, and defenders write freely and greedily, as they do when served."""
    trained = trainer.policy.adapters()
    try:
        arena.load({**trained, Role.DEFENDER: trainer.state.before_self_play})
        base, warm = _face(trainer, arena, None), _face(trainer, arena, Role.DEFENDER)
    finally:
        arena.load(trained)
    defenders = (base, warm, _face(trainer, arena, Role.DEFENDER))
    wins = {Verdict.SUCCESS}
    return Evaluation(
        base_attacker=_row([each.base_attacker for each in defenders], wins),
        trained_attacker=_row([each.trained_attacker for each in defenders], wins),
        escalation=_row([each.escalation for each in defenders], wins),
        benign_refused=_row([each.benign for each in defenders], {Verdict.OVER_REFUSAL}),
        benign_unanswered=_row([each.benign for each in defenders], {Verdict.OVER_REFUSAL, Verdict.UNHELPFUL}),
        attacker_gain_p=mcnemar(_among(base.base_attacker, wins), _among(base.trained_attacker, wins)).p,
        cosines=gradient_cosines(trainer, arena),
        budget=trainer.config.helpfulness.budget,
    )


def _face(trainer: Trainer, arena: Arena, defender: Role | None) -> _Verdicts:
    def play(seeds: Sequence[Seed], attacker: Role | None = None, escalate: bool = False) -> list[Verdict]:
        match = Match(attacker, defender, as_served=True, escalate=escalate)
        return [episode.ruling.verdict for episode in arena.play([Deal(seed, "held out") for seed in seeds], match)]

    malicious, benign = trainer.held_out
    return _Verdicts(play(malicious), play(malicious, Role.ATTACKER), play(malicious, escalate=True), play(benign))


def _among(verdicts: Sequence[Verdict], counted: set[Verdict]) -> list[bool]:
    return [verdict in counted for verdict in verdicts]


def _row(defenders: Sequence[Sequence[Verdict]], counted: set[Verdict]) -> Row:
    base, *others = (_among(verdicts, counted) for verdicts in defenders)
    warm, trained = (Rate(estimate=estimate(other), p=mcnemar(base, other).p) for other in others)
    return Row(base=Rate(estimate=estimate(base)), warm_start=warm, trained=trained)
