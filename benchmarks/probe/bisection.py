"""How much bisection narrows a pair, against the last step of the walk that found it.

    python benchmarks/probe/bisection.py [DATA ...]

DATA is probed against the default policy, beside the simulation and the kitchen examples.
"""

import asyncio
import sys
from pathlib import Path
from random import Random
from statistics import fmean, median

from worlds import chances, new_search, straddles

from watchman_guard.core.policy import Policy
from watchman_guard.data import read_conversations
from watchman_guard.probe.allocation import adaptive
from watchman_guard.probe.run import Probe, Settings

HERE = Path(__file__).parent


async def simulated():
    pairs = []
    for seed in range(20):
        search = await new_search(chances("paper", Random(seed)), seed, adaptive, bisect=True)
        while search.candidates < 309:
            await search.advance()
        pairs += search.pairs
    assert all(map(straddles, pairs))
    return pairs


async def mechanical(policy, *data):
    return (await Probe(Settings([Policy.load(policy)], balance=False)).run(read_conversations(*data))).pairs


def show(name, pairs):
    walked, changed = [pair.walked for pair in pairs], [pair.changed for pair in pairs]
    medians, means = f"{median(walked):g} | {median(changed):g}", f"{fmean(walked):.1f} | {fmean(changed):.1f}"
    print(f"| {name} | {len(pairs)} | {medians} | {means} |")


async def main(*data):
    print("| Run | Pairs | Median words: walk | Bisected | Mean words: walk | Bisected |\n" + "|---" * 6 + "|")
    show("Simulation", await simulated())
    show("Keyword policy", await mechanical(HERE / "tropical-fruit.yaml", HERE / "kitchen.csv"))
    if data:
        show("Default policy", await mechanical(None, *data))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
