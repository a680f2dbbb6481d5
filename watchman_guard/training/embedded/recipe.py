"""Everything that decides a training run. The defaults are the shipped model's."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    steps: int = 1050
    batch: int = 512
    """Conversations in a step."""

    rank: int = 16
    """Of the LoRA adapters."""
    width: int = 127
    sums: int = 16
    """How many weighted sums of the evidence the head takes the largest of."""

    adapter_rate: float = 1e-3
    head_rate: float = 3e-3
    sparsity: float = 0.5
    """The cost of evidence in benign text."""
    chains: float = 0.4
    """The cost of risk in many unrelated ordinary conversations, joined."""
    strictness: float = 2.0
    """How hard malicious labels that other sources disagree with are down-weighted. At 0 all count in full."""
    crossover: float = 0.4
    """The share of samples that the multilingual encoder reads."""
    switching: float = 0.6
    """The share of those in which tokens are swapped for translations."""

    pools: dict[str, float] = field(
        default_factory=lambda: {
            "malicious": 0.42,
            "ordinary": 0.2,
            "generated": 0.23,
            "lookalike": 0.07,
            "prose": 0.08,
        }
    )
    """The share of samples from each kind of row."""
    forms: dict[str, float] = field(
        default_factory=lambda: {"whole": 0.34, "crop": 0.08, "cut": 0.18, "refer": 0.15, "dwell": 0.1, "bury": 0.15}
    )
    """How often each of compose.py's rearrangements is used."""


ADAPTING = Recipe(steps=120, batch=48, adapter_rate=3e-4, head_rate=1e-3, switching=0)
"""For going on from the shipped model with a team's data."""
