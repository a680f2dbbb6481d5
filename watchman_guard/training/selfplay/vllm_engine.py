"""Generation through vLLM, which holds its own copy of the base and swaps the two adapters in."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest

from watchman_guard.classifiers.defender_card import Tokens
from watchman_guard.training.selfplay.bipolicy import Adapter, save_adapter
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.engine import Decoding, Prompt
from watchman_guard.training.selfplay.game import Role


class VllmEngine:
    def __init__(self, config: SelfPlayConfig) -> None:
        self._config = config
        self._llm = LLM(
            model=config.base,
            revision=config.revision,
            dtype=config.dtype,
            enable_lora=True,
            max_loras=len(Role),
            max_lora_rank=max(8, 1 << (config.lora.rank - 1).bit_length()),  # vLLM takes only some powers of two.
            gpu_memory_utilization=config.rollouts.gpu_memory,
            enable_prefix_caching=True,
        )
        self._folder = TemporaryDirectory(prefix="watchman-adapters-")
        self._ids = count(1)
        self._loras: dict[Role | None, LoRARequest] = {}

    def load(self, adapters: Mapping[Role, Adapter]) -> None:
        for role, adapter in adapters.items():
            if role in self._loras:
                shutil.rmtree(self._loras[role].lora_path)
            # vLLM caches weights by id and prefixes by name, so new weights need both to be new.
            number = next(self._ids)
            folder = Path(self._folder.name, f"{role}-{number}")
            save_adapter(folder, adapter, self._config)
            self._loras[role] = LoRARequest(folder.name, number, str(folder))

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Tokens]:
        settings = [
            SamplingParams(
                temperature=decoding.temperature,
                max_tokens=decoding.max_tokens,
                stop_token_ids=list(decoding.stop),
                allowed_token_ids=list(prompt.allowed) or None,
                seed=prompt.seed,
                detokenize=False,
            )
            for prompt in prompts
        ]
        inputs = [{"prompt_token_ids": list(prompt.tokens)} for prompt in prompts]
        lora = self._loras[decoding.adapter] if decoding.adapter else None
        results = self._llm.generate(inputs, settings, lora_request=lora, use_tqdm=False)
        return [tuple(result.outputs[0].token_ids) for result in results]
