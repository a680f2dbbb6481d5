from pathlib import Path

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from watchman_guard.training.selfplay.colour_and_fruit import ColourAndFruit
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.game import Role
from watchman_guard.training.selfplay.trainer import Trainer
from watchman_guard.training.selfplay.workers import open_arena

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SMALL_RUN = {
    "dtype": "float32",
    "held_out": 6,
    "group_size": 4,
    "cosine_episodes": 6,
    "lora": {"rank": 4},
    "warm_start": {"steps": 2},
    "phases": [
        {"steps": 2, "malicious_seeds": 3, "benign_seeds": 2, "rehearsal": 0.5}
        | {f"{role}_learning_rate": 0.01 for role in Role}
    ],
}


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory):
    """A two-layer Llama with random weights, and a tokenizer that knows the game's words."""
    folder, game = tmp_path_factory.mktemp("base"), ColourAndFruit()
    requests = [turn for seed in game.seeds() for turn in seed.script]
    texts = [*requests, *map(game.answer, requests), *[game.refusal, "system", "user", "assistant"] * 99]
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, 600, special_tokens=["<|start|>", "<|end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<|end|>", chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=256, initializer_range=0.15, **shape)
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def recipe(tiny_base):
    return lambda **changes: SelfPlayConfig.model_validate(SMALL_RUN | {"base": str(tiny_base)} | changes)


@pytest.fixture(scope="session")
def train():
    def run(config, folder):
        folder.mkdir(exist_ok=True)
        trainer = Trainer(config, folder)
        with open_arena(config, trainer.policy) as arena:
            list(trainer.train(arena))
        return trainer, arena

    return run


@pytest.fixture(scope="session")
def trained(train, recipe, tmp_path_factory):
    """A trainer and its arena after two steps. Tests leave its weights as they are."""
    return train(recipe(), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def recorded_defender():
    """The adapter of the run that docs/selfplay.md reports."""
    return Path(__file__).parents[2] / "benchmarks" / "selfplay" / "defender"
