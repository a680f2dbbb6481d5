"""One frozen base model with an adapter for each role (Appendix F.2)."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM

from watchman_guard.classifiers.defender_card import Tokens, pack
from watchman_guard.classifiers.defender_local import SETTINGS_FILE, WEIGHTS_FILE, pretrained
from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.episode import Pick, Segment
from watchman_guard.training.selfplay.game import Role

Adapter = dict[str, Tensor]

ANCHOR = "anchor"
"""A third adapter that is never trained: the defender as the warm start left it."""


class Bipolicy:
    def __init__(self, config: SelfPlayConfig, device: torch.device) -> None:
        base = pretrained(AutoModelForCausalLM, config.base, config.revision, dtype=config.dtype)
        torch.manual_seed(config.seed)
        try:
            self.model: Any = get_peft_model(base, lora_config(config), adapter_name=Role.ATTACKER.value)
        except ValueError as cause:
            raise ConfigError(f"lora.modules does not fit {config.base}: {cause}") from None
        for name in (Role.DEFENDER.value, ANCHOR):
            self.model.add_adapter(name, lora_config(config))
        self.model.to(device).eval()
        # Given a strided batch of last positions, torch on a CPU copies the whole output layer once for each row.
        self.model.get_output_embeddings().register_forward_pre_hook(lambda _, hidden: hidden[0].contiguous())
        self.device = device
        self._temperature = config.temperature

    @contextmanager
    def playing(self, adapter: str | None) -> Iterator[None]:
        """Switch to an adapter, the only weights that then take a gradient. None is the bare base."""
        if adapter is None:
            with self.model.disable_adapter():
                yield
        else:
            if self.model.active_adapter != adapter:
                self.model.set_adapter(str(adapter))
            yield

    def parameters(self, role: Role) -> list[torch.nn.Parameter]:
        return [weight for name, weight in self.model.named_parameters() if f".{role.value}." in name]

    def adapted_base_weights(self) -> list[torch.nn.Parameter]:
        return [weight for name, weight in self.model.named_parameters() if name.endswith(".base_layer.weight")]

    def adapters(self) -> dict[Role, Adapter]:
        """A copy of both adapters, under the names that peft and vLLM read."""
        states = {role: get_peft_model_state_dict(self.model, None, role.value, False, False) for role in Role}
        return {role: {name: w.to("cpu", copy=True) for name, w in state.items()} for role, state in states.items()}

    def load(self, adapters: Mapping[Role, Adapter] | Mapping[str, Adapter]) -> None:
        for name, adapter in adapters.items():
            set_peft_model_state_dict(self.model, adapter, str(name))

    def log_probs(self, segments: Sequence[Segment]) -> Tensor:
        """The log-probability of every pick, in order, under the distribution that it was drawn from."""
        rows, row_of = pack([segment.context for segment in segments])
        picks = [(row, each, pick) for row, each in zip(row_of, segments, strict=True) for pick in each.picks]
        places = torch.tensor([(row, pick.position - 1) for row, _, pick in picks], device=self.device)
        places, place_of = torch.unique(places, dim=0, return_inverse=True)
        logits = self._logits_at(rows, places)[place_of].float() / self._temperature
        chosen = torch.tensor([each.tokens[pick.position] for _, each, pick in picks], device=self.device)
        logits = restrict(logits, [pick for _, _, pick in picks])
        return -torch.nn.functional.cross_entropy(logits, chosen, reduction="none")

    def _logits_at(self, rows: Sequence[Tokens], places: Tensor) -> Tensor:
        # Padding follows the text, so causal attention never sees it and no mask is needed.
        inputs = pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)
        # A hook spares the output layer every other position, and keeps what a model does to its logits afterwards.
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, hidden: hidden[0][places[:, 0], places[:, 1]][None]):
            logits: Tensor = self.model(input_ids=inputs, use_cache=False).logits[0]
        return logits


def restrict(logits: Tensor, picks: Sequence[Pick]) -> Tensor:
    """Rule out, in each row, the tokens that its pick cannot be."""
    closed = torch.zeros(logits.shape, dtype=torch.bool)
    for row, (_, allowed, banned) in enumerate(picks):
        if allowed:
            closed[row] = True
            closed[row, list(allowed)] = False
        if banned:
            closed[row, list(banned)] = True
    return logits.masked_fill(closed.to(logits.device), -torch.inf)


def lora_config(config: SelfPlayConfig) -> LoraConfig:
    lora = config.lora
    depth = pretrained(AutoConfig, config.base, config.revision).get_text_config().num_hidden_layers
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=list(lora.modules),
        layers_to_transform=list(range(depth))[-lora.top_layers :] if lora.top_layers else None,
    )


def save_adapter(folder: Path, adapter: Adapter, config: SelfPlayConfig) -> None:
    """Write one adapter in peft's layout, which vLLM also reads."""
    folder.mkdir(parents=True, exist_ok=True)
    shape: Any = lora_config(config)
    settings = shape.to_dict() | {"base_model_name_or_path": config.base, "revision": config.revision}
    (folder / SETTINGS_FILE).write_text(json.dumps(settings, indent=2, default=sorted))
    (folder / WEIGHTS_FILE).write_bytes(save(adapter))  # `save_file` would make it unreadable to a server's user.
