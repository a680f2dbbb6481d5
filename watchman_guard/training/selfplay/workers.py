"""Opens the place where episodes are played: this process, or Ray workers."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
from accelerate import PartialState

from watchman_guard.classifiers.defender_local import load_codec
from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.bipolicy import Adapter, Bipolicy
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.engine import Engine, TransformersEngine
from watchman_guard.training.selfplay.episode import Episode
from watchman_guard.training.selfplay.game import Role, load_game
from watchman_guard.training.selfplay.rollout import Arena, Deal, LocalArena, Match


@contextmanager
def open_arena(config: SelfPlayConfig, policy: Bipolicy) -> Iterator[Arena]:
    if not config.rollouts.workers:
        yield _Worker(config, policy)
        return
    with _cluster(config) as ray:
        yield _RayArena(ray, config)


class _Worker(LocalArena):
    def __init__(self, config: SelfPlayConfig, policy: Bipolicy | None = None) -> None:
        codec = load_codec(config.base, config.revision)
        super().__init__(config, load_game(config.game), codec, _engine(config, policy))


def _engine(config: SelfPlayConfig, policy: Bipolicy | None) -> Engine:
    wanted = config.rollouts.engine
    if wanted == "transformers" or (wanted == "auto" and not (torch.cuda.is_available() and find_spec("vllm"))):
        return TransformersEngine(policy or Bipolicy(config, PartialState().device), config.rollouts.batch_size)
    try:
        from watchman_guard.training.selfplay.vllm_engine import VllmEngine
    except ModuleNotFoundError as cause:
        raise ConfigError(f"the vllm engine needs {cause.name}. Install it, or set rollouts.engine to auto") from None
    return VllmEngine(config)


class _RayArena:
    def __init__(self, ray: Any, config: SelfPlayConfig) -> None:
        count, gpus = config.rollouts.workers, config.rollouts.gpus_per_worker
        available = ray.cluster_resources().get("GPU", 0)
        if gpus is None:
            gpus = 1 / -(-count // available) if available else 0
        if gpus * count > available + 1e-6:  # Ray would wait for ever.
            raise ConfigError(f"{count} workers of {gpus} GPUs do not fit the {available} that Ray has")
        worker = ray.remote(num_cpus=0, num_gpus=gpus, scheduling_strategy="SPREAD")(_Worker)
        self._ray, self._workers = ray, [worker.remote(config) for _ in range(count)]

    def load(self, adapters: Mapping[Role, Adapter]) -> None:
        shared = self._ray.put(adapters)
        self._ray.get([worker.load.remote(shared) for worker in self._workers])

    def play(self, deals: Sequence[Deal], match: Match) -> list[Episode]:
        # A seed's episodes stay together, because they share most of their computation.
        seeds = dict.fromkeys(deal.seed for deal in deals)
        owner = {seed: index % len(self._workers) for index, seed in enumerate(seeds)}
        pending = [
            worker.play.remote([deal for deal in deals if owner[deal.seed] == index], match)
            for index, worker in enumerate(self._workers)
        ]
        played = [iter(episodes) for episodes in self._ray.get(pending)]
        return [next(played[owner[deal.seed]]) for deal in deals]


@contextmanager
def _cluster(config: SelfPlayConfig) -> Iterator[Any]:
    address = config.rollouts.address
    # Despite its name, the second variable keeps Ray on the loopback interface on every system. It is read on import.
    private = {"RAY_USAGE_STATS_ENABLED": "0"} | ({} if address else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"})
    with patch.dict(os.environ, private):
        import ray

        try:
            if address:
                ray.init(address, logging_level=logging.ERROR)
            else:
                # Ray's API server asks cloud metadata addresses where it is, even with the dashboard and usage
                # statistics off, and no setting stops it. Rollouts do not need it.
                with patch("ray._private.node.Node.start_api_server"):
                    ray.init("local", num_cpus=0, include_dashboard=False, logging_level=logging.ERROR)
        except ConnectionError as cause:
            raise ConfigError(f"cannot reach the Ray cluster: {cause}") from None
        try:
            yield ray
        finally:
            ray.shutdown()
