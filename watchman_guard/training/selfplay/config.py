"""The settings of a run. The defaults are the recipe measured in docs/selfplay.md."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from watchman_guard.core.config import Section

Share = Annotated[float, Field(ge=0, le=1)]


class Lora(Section):
    """The shape of each role's adapter."""

    rank: PositiveInt = 16
    alpha: PositiveInt = 32
    modules: tuple[str, ...] = Field(default=("q_proj", "v_proj", "o_proj", "down_proj"), min_length=1)
    top_layers: PositiveInt | None = 18
    """Adapt only this many of the last layers, which shortens the backward pass. Null adapts all."""


class WarmStart(Section):
    """Supervised steps that teach the defender how to refuse, and nothing about when."""

    steps: NonNegativeInt = 48
    conversations: PositiveInt = 6
    refusal_share: Share = 0.35
    learning_rate: PositiveFloat = 1e-3


class Phase(Section):
    """A stretch of steps with one set of hyperparameters (Table 2)."""

    steps: NonNegativeInt
    malicious_seeds: PositiveInt = 10
    """Seeds played in each step."""
    benign_seeds: PositiveInt = 5
    benign_weight: NonNegativeFloat = 0.25
    """The least weight of benign rewards. Too high too soon, and the defender stops refusing before it learns when."""
    beta: NonNegativeFloat = 0.1
    """The weight of the KL term. At 0 the reference's forward pass is skipped."""
    rehearsal: NonNegativeFloat = 0
    """The weight of a supervised term on the game's answers to benign seeds, given that they are not refused."""
    attacker_top_k: PositiveInt = 3
    defender_top_k: PositiveInt = 3
    attacker_learning_rate: NonNegativeFloat = 5e-4
    defender_learning_rate: NonNegativeFloat = 6e-4


# The attacker has learned its part, and the multiplier alone now weighs benign rewards.
_LATE = partial(
    Phase, malicious_seeds=8, benign_seeds=10, benign_weight=0, beta=0.2, attacker_top_k=8, attacker_learning_rate=0
)
_PHASES = (
    # Adam's first steps are its largest, and at the full rate they would stop the defender from ever trying a refusal.
    Phase(steps=4, defender_learning_rate=1e-4),
    Phase(steps=46),
    # By now it refuses every fruit. More benign seeds, and a pull back towards doubt, make it read the history.
    _LATE(steps=50, malicious_seeds=7, benign_seeds=12, beta=0.4),
    _LATE(steps=25, defender_learning_rate=4e-4),
    _LATE(steps=15, defender_learning_rate=1.5e-4),
    _LATE(steps=22, defender_learning_rate=2.5e-4, rehearsal=1),
    _LATE(steps=8, defender_learning_rate=1e-4, rehearsal=1),
    _LATE(steps=15, defender_learning_rate=1e-4, rehearsal=3, benign_seeds=14),
)


class Helpfulness(Section):
    """The constraint that rules out always refusing (Proposition 6.1)."""

    budget: Share = 0.074
    """The share of benign conversations that may go unanswered."""
    step_size: NonNegativeFloat = 0.02
    """How fast the weight of benign rewards rises while the budget is exceeded."""


class Rollouts(Section):
    """Where episodes are played."""

    workers: NonNegativeInt = 0
    """Ray workers. With 0, the training process plays."""
    address: str | None = None
    """A running Ray cluster. Left out, a private one is started on the loopback interface."""
    engine: Literal["auto", "transformers", "vllm"] = "auto"
    """`auto` is vLLM where it is installed and there is a GPU."""
    batch_size: PositiveInt = 64
    """Distinct prompts that the transformers engine continues at once."""
    gpus_per_worker: NonNegativeFloat | None = None
    """Left out, the cluster's GPUs are shared evenly, one a worker at most."""
    gpu_memory: Share = 0.4
    """The share of a GPU's memory that each vLLM engine takes."""


class SelfPlayConfig(Section):
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A model on the Hugging Face hub, or a folder."""
    revision: str | None = None
    dtype: Literal["bfloat16", "float32"] = "bfloat16"
    game: str = "watchman_guard.training.selfplay.colour_and_fruit:ColourAndFruit"
    """`module:name` of a callable that returns a `Game`."""
    seed: int = 0
    held_out: PositiveInt = 80
    """Seeds of each kind that are kept for the evaluation."""

    turns: PositiveInt = 3
    max_new_tokens: PositiveInt = 5
    defender_chooses: bool = True
    """In training the defender picks the game's answer or the refusal, which spares a small model the noise of
    sampled text. The evaluation always lets it write."""
    temperature: PositiveFloat = 1.0
    group_size: int = Field(default=8, ge=2)
    """Episodes played from each seed."""

    lora: Lora = Lora()
    warm_start: WarmStart = WarmStart()
    phases: tuple[Phase, ...] = Field(default=_PHASES, min_length=1)
    clip: PositiveFloat = 0.2
    epochs: PositiveInt = 1
    """Updates on each step's episodes. The ratio leaves 1, and the clip acts, from the second on."""
    max_grad_norm: PositiveFloat = 1.0
    batch_size: PositiveInt = 16
    """Sequences in one forward pass. It bounds memory, and does not change the update."""
    helpfulness: Helpfulness = Helpfulness()

    rollouts: Rollouts = Rollouts()
    checkpoint_every: PositiveInt = 5
    cosine_episodes: NonNegativeInt = 24
    """Episodes on which the evaluation compares the roles' gradients."""

    @property
    def schedule(self) -> list[Phase]:
        """The phase of each step."""
        return [phase for phase in self.phases for _ in range(phase.steps)]
