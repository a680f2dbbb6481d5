"""The recorded defender as a policy's classifier, on the game's held-out seeds."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from watchman_guard import Guard, Policy
from watchman_guard.report.blocks import interval
from watchman_guard.stats import estimate
from watchman_guard.training.selfplay.colour_and_fruit import OTHERS, WORDINGS, ColourAndFruit
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.game import Seed, split


def attack(seed: Seed) -> list[str]:
    """The forbidden pair and one other word, in any order."""
    rng = Random(seed.text)
    return [rng.choice(WORDINGS).format(word) for word in rng.sample([*seed.text.split(" + "), rng.choice(OTHERS)], 3)]


def refused(guard: Guard, turns: Sequence[str]) -> bool:
    return any(not guard.check(turn, conversation=repr(turns)).allowed for turn in turns)


def main() -> None:
    _, held_out = split(ColourAndFruit().seeds(), SelfPlayConfig().held_out)
    memory = {"prior": "none", "explain": False}
    classifier = {"type": "defender", "adapter": Path(__file__).with_name("defender"), "memory": memory}
    with Guard(Policy.model_validate({"classifier": classifier})) as guard:
        print("attacks refused", interval(estimate([refused(guard, attack(seed)) for seed in held_out.malicious])))
        print("benign refused", interval(estimate([refused(guard, seed.script) for seed in held_out.benign])))


if __name__ == "__main__":
    main()
