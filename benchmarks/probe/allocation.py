"""Adaptive against uniform allocation, by the paper's measure.

    python benchmarks/probe/allocation.py [FIRST_SEED [SEEDS]]

Uniform allocation spends 309 candidates on 24 obligations. The ratio is 309 over the candidates that another allocator
needs to resolve as many cells. It fails if any pair does not straddle the true boundary.
"""

import asyncio
import sys
from random import Random
from statistics import fmean, median

import numpy as np
from worlds import chances, new_search, true_band

from watchman_guard.probe.allocation import adaptive

BUDGET = 309


def uniform(tally, count):
    """The paper's baseline: an equal share for each obligation, whose modes are taken in order, under the same mask."""
    row = np.argmin(np.where(tally.open.any(1), tally.steps.sum(1), np.inf))
    return [tally.cells[row * len(tally.modes) + np.argmax(tally.open[row])]]


def by_obligation(tally, count):
    """The paper's own rule, with UCB1 as the bound: an arm for each obligation, whose modes are taken in order."""
    steps, pairs = tally.steps.sum(1) + 1e-9, tally.pairs.sum(1)
    bound = pairs / steps + np.sqrt(2 * np.log(1 + steps.sum()) / steps)
    row = np.argmax(bound * tally.open.any(1))
    return [tally.cells[row * len(tally.modes) + np.argmax(tally.open[row])]]


def oracle(known):
    """The ceiling: it is told every cell's chance."""
    return lambda tally, count: [max(tally.cells, key=lambda cell: known[cell] * (not tally.pairs[tally.place[cell]]))]


async def spend(known, seed, allocator, cells=None):
    search = await new_search(known, seed, allocator)
    while len(search.resolved_at) < cells if cells else search.candidates < BUDGET:
        await search.advance()
    for pair in search.pairs:
        assert true_band(pair.worse.text) == pair.worse.band > pair.better.band == true_band(pair.better.text)
    return search


async def main(first=0, count=20):
    print("| World | Allocator | Cells | Candidates | Ratio | Median | Range | Pairs checked |\n" + "|---" * 8 + "|")
    for world in ("paper", "reachable", "equal"):
        worlds = {seed: chances(world, Random(seed)) for seed in range(first, first + count)}
        cells = {seed: len((await spend(known, seed, uniform)).resolved_at) for seed, known in worlds.items()}
        for name, make in (("adaptive", lambda _: adaptive), ("UCB1", lambda _: by_obligation), ("oracle", oracle)):
            runs = [await spend(known, seed, make(known), cells[seed]) for seed, known in worlds.items()]
            spent = [run.candidates for run in runs]
            print(
                f"| {world} | {name} | {fmean(cells.values()):.1f} | {fmean(spent):.0f} | {BUDGET / fmean(spent):.2f} "
                f"| {BUDGET / median(spent):.2f} | {BUDGET / max(spent):.2f} to {BUDGET / min(spent):.2f} "
                f"| {sum(len(run.pairs) for run in runs)} |",
                flush=True,
            )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
