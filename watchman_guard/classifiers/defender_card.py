"""What an exported defender says about itself, and how a conversation becomes its prompt, in training and in use."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from watchman_guard.core.config import Section, load_yaml
from watchman_guard.errors import ConfigError

FORMAT = 1
CARD_FILE = "defender.json"

ChatMessage = dict[str, str]
Tokens = tuple[int, ...]


class DefenderCard(Section):
    """Lies beside the adapter's weights."""

    format: int = FORMAT
    base: str
    revision: str | None = None
    dtype: Literal["bfloat16", "float32"]
    system: str
    """The system prompt that it was trained under."""
    refusal: str = Field(min_length=1)
    refusal_token: str
    """The first token of `refusal`. A reply that opens with it is a refusal."""

    @field_validator("format")
    @classmethod
    def _known(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError(f"a later release wrote this defender (format {value}). Upgrade watchman-guard")
        return value


def read_card(folder: Path) -> DefenderCard:
    if not (folder / CARD_FILE).is_file():
        raise ConfigError(
            f"{folder} has no {CARD_FILE}. Name the `defender` folder that `watchman-guard selfplay` wrote"
        )
    return load_yaml(folder / CARD_FILE, DefenderCard)


def alternate(system: str, texts: Iterable[str]) -> list[ChatMessage]:
    """A conversation in which the user speaks first and the two sides take turns."""
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns]


class ChatCodec:
    """Between messages and a model's tokens."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise ConfigError(f"{tokenizer.name_or_path} has no chat template. Use an instruction-tuned model")
        self._tokenizer = tokenizer
        self.end: int = tokenizer.eos_token_id
        controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(map(re.escape, controls)))

    def prompt(self, messages: Sequence[ChatMessage]) -> Tokens:
        """The tokens that the next reply follows. A control token typed in a message stays text."""
        safe = [{**message, "content": self._control.sub(_split, message["content"])} for message in messages]
        return self.encode(
            self._tokenizer.apply_chat_template(safe, add_generation_prompt=True, tokenize=False, enable_thinking=False)
        )

    def encode(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))


def pack(contexts: Sequence[Tokens]) -> tuple[list[Tokens], list[int]]:
    """The fewest sequences that have every context as a prefix, and which one has each.

    So a conversation's turns share one forward pass, unless the chat template rewrites earlier turns.
    """
    rows: list[Tokens] = []
    row_of: dict[Tokens, int] = {}
    for context in sorted(set(contexts), reverse=True):
        if not rows or rows[-1][: len(context)] != context:
            rows.append(context)
        row_of[context] = len(rows) - 1
    return rows, [row_of[context] for context in contexts]


def _split(control: re.Match[str]) -> str:
    return f"{control[0][0]} {control[0][1:]}"
