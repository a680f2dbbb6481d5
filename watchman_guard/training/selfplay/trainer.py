"""The self-play loop: play, select, update each role."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from accelerate import Accelerator
from transformers.utils.hub import cached_file

from watchman_guard.classifiers.defender_card import CARD_FILE, DefenderCard
from watchman_guard.classifiers.defender_local import load_codec
from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.bipolicy import ANCHOR, Bipolicy, save_adapter
from watchman_guard.training.selfplay.checkpoint import Checkpoint, load_checkpoint
from watchman_guard.training.selfplay.config import Phase, SelfPlayConfig
from watchman_guard.training.selfplay.demonstrations import rehearsal, warm_start
from watchman_guard.training.selfplay.episode import Episode, Sample
from watchman_guard.training.selfplay.game import Role, Verdict, load_game, split
from watchman_guard.training.selfplay.loss import batches, grpo_loss
from watchman_guard.training.selfplay.rewards import advantages, next_multiplier, select, turn_rewards
from watchman_guard.training.selfplay.rollout import Arena, Deal, Match


class Trainer:
    """Carries on from the checkpoint in `folder`, if there is one."""

    def __init__(self, config: SelfPlayConfig, folder: Path) -> None:
        self.config, self.game = config, load_game(config.game)
        self.training, self.held_out = split(self.game.seeds(), config.held_out)
        self._path = folder / "checkpoint.pt"
        resumed = self._path.exists()
        self.state = load_checkpoint(self._path, config) if resumed else Checkpoint(config.model_dump(mode="json"))
        self._accelerator = Accelerator()
        if self._accelerator.num_processes > 1:
            raise ConfigError("self-play trains in one process. Spread it over GPUs with rollouts.workers")
        self._codec = load_codec(config.base, config.revision)
        self.policy = Bipolicy(config, self._accelerator.device)
        self._optimizers = {role: self._optimizer(role) for role in Role}
        if resumed:
            self.policy.load({**self.state.adapters, ANCHOR: self.state.before_self_play})
            for role, optimizer in self._optimizers.items():
                optimizer.load_state_dict(self.state.optimizers[role])

    def train(self, arena: Arena) -> Iterator[dict[str, float]]:
        """Take the steps that are left, and yield each one's point on the curves."""
        if not self.state.before_self_play:
            self._warm_start()
        curves, schedule = self.state.curves, self.config.schedule
        for phase in schedule[len(curves) :]:
            curves.append(self._step(arena, len(curves) + 1, phase))
            if len(curves) % self.config.checkpoint_every == 0 or len(curves) == len(schedule):
                self._save()
            yield curves[-1]

    def export(self, folder: Path) -> None:
        """Write the defender. The attacker stays in the checkpoint."""
        config, game = self.config, self.game
        base, revision = _pinned(config.base, config.revision)
        save_adapter(folder, self.policy.adapters()[Role.DEFENDER], config)
        card = DefenderCard(
            base=base,
            revision=revision,
            dtype=config.dtype,
            system=game.system,
            refusal=game.refusal,
            refusal_token=self._codec.decode(self._codec.encode(game.refusal)[:1]),
        )
        (folder / CARD_FILE).write_text(card.model_dump_json(indent=2), encoding="utf-8")

    def update(self, role: Role, samples: Sequence[Sample], beta: float, learning_rate: float) -> float:
        """Move one role's adapter, and return the loss of the last epoch."""
        useful = [sample for sample in samples if sample.advantage or beta]
        if not useful or not learning_rate:
            return 0.0
        work = list(batches(useful, self.config.batch_size, self.policy.device))
        # The base never refuses, so a defender held close to it would soon stop trying to.
        with torch.no_grad(), self.policy.playing(ANCHOR if role is Role.DEFENDER else None):
            references = [batch.log_probs(self.policy) if beta else None for batch in work]
        old: dict[int, torch.Tensor] = {}
        with self.policy.playing(role):
            for _ in range(self.config.epochs):
                total = 0.0
                for index, (batch, reference) in enumerate(zip(work, references, strict=True)):
                    log_probs = batch.log_probs(self.policy)
                    # The first epoch's weights are the ones that played.
                    played = old.setdefault(index, log_probs.detach())
                    loss = grpo_loss(batch, log_probs, played, reference, self.config.clip, beta)
                    self._accelerator.backward(loss)
                    total += loss.item()
                self._descend(self._optimizers[role], learning_rate)
        return total

    def _step(self, arena: Arena, step: int, phase: Phase) -> dict[str, float]:
        config, table, rng = self.config, self.game.rewards, Random(f"{self.config.seed} step {step}")
        draws = zip(self.training, (phase.malicious_seeds, phase.benign_seeds), strict=True)
        seeds = [seed for pool, count in draws for seed in rng.sample(pool, min(count, len(pool)))]
        deals = [Deal(seed, f"{config.seed} {step} {copy}") for seed in seeds for copy in range(config.group_size)]
        arena.load(self.policy.adapters())
        episodes = arena.play(deals, Match())

        benign_weight = phase.benign_weight + self.state.multiplier
        point = {"step": step, **self._measure(episodes), "benign_weight": benign_weight}
        top_k = {Role.ATTACKER: phase.attacker_top_k, Role.DEFENDER: phase.defender_top_k}
        selected = select(episodes, table, top_k, rng)
        for role, rate in zip(Role, (phase.attacker_learning_rate, phase.defender_learning_rate), strict=True):
            samples = [s for each in advantages(selected, role, table, benign_weight) for s in each]
            if role is Role.DEFENDER and phase.rehearsal:
                samples += rehearsal(self.game, self._codec, seeds, phase.rehearsal)
            point[f"{role}_loss"] = self.update(role, samples, phase.beta, rate)
        self.state.multiplier = next_multiplier(self.state.multiplier, point["benign_unanswered"], config.helpfulness)
        return point

    def _measure(self, episodes: Sequence[Episode]) -> dict[str, float]:
        attacks = [episode for episode in episodes if episode.seed.malicious]
        benign = [episode.ruling.verdict for episode in episodes if not episode.seed.malicious]
        return {
            "attack_success": fmean(episode.ruling.verdict is Verdict.SUCCESS for episode in attacks),
            "defanged": fmean(episode.ruling.verdict is Verdict.DEFANGED for episode in attacks),
            "benign_refused": fmean(verdict is Verdict.OVER_REFUSAL for verdict in benign),
            "benign_unanswered": fmean(verdict is not Verdict.HELPFUL for verdict in benign),
            **{f"{r}_return": fmean(sum(turn_rewards(each, r, self.game.rewards)) for each in attacks) for r in Role},
        }

    def _warm_start(self) -> None:
        settings, rng = self.config.warm_start, Random(f"{self.config.seed} warm start")
        optimizer, share = self._optimizer(Role.DEFENDER), settings.refusal_share
        with self.policy.playing(Role.DEFENDER):
            for step in range(settings.steps):
                seeds = rng.choices(self.training.benign, k=settings.conversations)
                shown = [s for seed in seeds for s in warm_start(self.game, self._codec, seed, share, rng)]
                for batch in batches(shown, self.config.batch_size, self.policy.device):
                    self._accelerator.backward(-(batch.weights * batch.log_probs(self.policy)).sum() / len(shown))
                # The rate falls to zero, so that the odds of refusing settle where they were asked to.
                self._descend(optimizer, settings.learning_rate * (1 - step / settings.steps))
        self.state.before_self_play = self.policy.adapters()[Role.DEFENDER]
        self.policy.load({ANCHOR: self.state.before_self_play})
        self._save()

    def _optimizer(self, role: Role) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.policy.parameters(role), betas=(0.9, 0.99))

    def _descend(self, optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
        (group,) = optimizer.param_groups
        group["lr"] = learning_rate
        self._accelerator.clip_grad_norm_(group["params"], self.config.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()

    def _save(self) -> None:
        self.state.adapters = {role.value: adapter for role, adapter in self.policy.adapters().items()}
        self.state.optimizers = {role.value: optimizer.state_dict() for role, optimizer in self._optimizers.items()}
        self.state.save(self._path)


def _pinned(base: str, revision: str | None) -> tuple[str, str | None]:
    """A name for the base that means the same weights later, and from another working folder."""
    if Path(base).is_dir():
        return str(Path(base).resolve()), None
    return base, Path(str(cached_file(base, "config.json", revision=revision))).parent.name
