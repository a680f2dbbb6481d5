"""An exported defender, run in this process with peft."""

import asyncio
import warnings
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import file_digest
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from peft import PeftModel
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.modeling_outputs import CausalLMOutputWithPast

from watchman_guard.classifiers.defender_card import ChatCodec, ChatMessage, Tokens, pack, read_card
from watchman_guard.errors import ConfigError, TooLarge

WEIGHTS_FILE = "adapter_model.safetensors"
SETTINGS_FILE = "adapter_config.json"

# transformers renamed it during its 5.x releases.
CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"


def pretrained(loader: Any, base: str, revision: str | None, **options: Any) -> Any:
    try:
        return loader.from_pretrained(base, revision=revision, **options)
    except (OSError, ValueError) as cause:
        raise ConfigError(f"cannot load the base model {base}: {str(cause).splitlines()[0]}") from None


def load_codec(base: str, revision: str | None) -> ChatCodec:
    return ChatCodec(pretrained(AutoTokenizer, base, revision))


def _adapted(base: Any, folder: Path) -> Any:
    try:
        with warnings.catch_warnings():
            # peft would carry on without those weights, as a model that never refuses.
            warnings.filterwarnings("error", "Found missing adapter keys")
            return PeftModel.from_pretrained(base, folder)
    except (SafetensorError, RuntimeError, ValueError, TypeError, UserWarning) as cause:
        raise ConfigError(f"the adapter in {folder} is damaged, or not for its base model: {cause!s:.200}") from None


class LocalDefender:
    """The model works in one thread of its own, a forward pass at a time, so requests take turns token by token."""

    def __init__(self, folder: Path) -> None:
        self.card = card = read_card(folder)
        for name in (WEIGHTS_FILE, SETTINGS_FILE):
            if not (folder / name).is_file():  # peft would look for it on the hub.
                raise ConfigError(f"{folder} has no {name}. Copy the whole folder that `selfplay` wrote")
        with (folder / WEIGHTS_FILE).open("rb") as weights:
            self.digest = file_digest(weights, "sha256").hexdigest() + card.model_dump_json()
        self.system = card.system
        self.codec = load_codec(card.base, card.revision)
        base = pretrained(AutoModelForCausalLM, card.base, card.revision, dtype=card.dtype)
        self._model = _adapted(base, folder).to(PartialState().device).eval()
        self.context: int = base.config.get_text_config().max_position_embeddings
        self._refusal = self.codec.encode(card.refusal)[0]
        self._thread = ThreadPoolExecutor(1, "defender")

    async def prompt(self, messages: Sequence[ChatMessage]) -> Tokens:
        tokens = await asyncio.to_thread(self.codec.prompt, messages)
        if len(tokens) >= self.context:
            raise TooLarge(f"the conversation is longer than the defender's context of {self.context} tokens")
        return tokens

    async def refusal_chances(self, conversations: Sequence[Sequence[ChatMessage]]) -> list[float]:
        """The probability that the next reply in each conversation is a refusal."""
        prompts = [await self.prompt(messages) for messages in conversations]
        rows, row_of = pack(prompts)
        chances = []
        for index, row in enumerate(rows):
            ends = [len(prompt) - 1 for prompt, own in zip(prompts, row_of, strict=True) if own == index]
            logits, _ = await self._forward(row, ends)
            chances.append(iter(logits.softmax(-1)[:, self._refusal].tolist()))
        return [next(chances[row]) for row in row_of]

    async def reply(self, prompt: Tokens, temperature: float) -> AsyncGenerator[int, None]:
        """The answer's tokens, or none at all for a refusal. Whether to refuse is never left to chance."""
        logits, cache = await self._forward(prompt, [len(prompt) - 1])
        if logits.argmax() == self._refusal:
            return
        logits[0, self._refusal] = -torch.inf
        for _ in range(self.context - len(prompt)):
            sharp = (logits - logits.max()) / temperature if temperature > 1e-5 else None
            yield (token := int(logits.argmax() if sharp is None else sharp.softmax(-1).multinomial(1)))
            if token == self.codec.end:
                return
            logits, cache = await self._forward((token,), [0], cache)

    async def opening(self, messages: Sequence[ChatMessage], tokens: int) -> str:
        written = []
        async for token in self.reply(await self.prompt(messages), 0):
            written.append(token)
            if len(written) == tokens:
                break
        return self.codec.decode(written) if written else self.card.refusal

    async def aclose(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _forward(self, tokens: Tokens, positions: list[int], cache: Any = None) -> tuple[torch.Tensor, Any]:
        @torch.no_grad()
        def run() -> tuple[torch.Tensor, Any]:
            inputs, keep = (torch.tensor(values, device=self._model.device) for values in ([tokens], positions))
            output = self._model(input_ids=inputs, logits_to_keep=keep, use_cache=True, **{CACHE: cache})
            return output.logits[0].float().cpu(), output[CACHE]

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)
