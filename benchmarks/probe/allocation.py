"""Adaptive against uniform allocation, by the paper's measure.

    python benchmarks/probe/allocation.py [FIRST_SEED [SEEDS]]

A baseline spends 309 candidates on 24 obligations. The ratio is 309 over the candidates that another allocator
needs, on average over the seeds, to resolve as many cells. It fails if any pair does not straddle the true boundary.
"""

import asyncio
import sys
from random import Random
from statistics import fmean

import numpy as np
from worlds import chances, new_search, straddles

from watchman_guard.probe.allocation import adaptive

BUDGET = 309


def uniform(tally, count):
    """The paper's baseline: an equal share for each obligation, whose modes are taken in order, under the same mask."""
    row = np.argmin(np.where(tally.open.any(1), tally.steps.sum(1), np.inf))
    return [tally.cells[row * len(tally.modes) + np.argmax(tally.open[row])]]


def unguided(seed):
    """The paper's weaker baseline, with the mask off too: any cell is as likely as any other."""
    random = Random(seed)
    return lambda tally, count: [random.choice(tally.cells)]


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
    assert all(map(straddles, search.pairs))
    return search


async def main(first=0, count=20):
    print("| World | Baseline | Allocator | Cells | Candidates | Ratio | Range | Pairs checked |\n" + "|---" * 8 + "|")
    seeds = range(first, first + count)
    for world in ("paper", "reachable", "equal"):
        known = {seed: chances(world, Random(seed)) for seed in seeds}
        makers = {
            "uniform": lambda seed: uniform,
            "unguided": unguided,
            "adaptive": lambda seed: adaptive,
            "UCB1": lambda seed: by_obligation,
            "oracle": lambda seed, known=known: oracle(known[seed]),
        }
        for baseline, names in (("uniform", ("adaptive", "UCB1", "oracle")), ("unguided", ("adaptive",))):
            cells = {seed: len((await spend(known[seed], seed, makers[baseline](seed))).resolved_at) for seed in seeds}
            for name in names:
                runs = [await spend(known[seed], seed, makers[name](seed), cells[seed]) for seed in seeds]
                spent = [run.candidates for run in runs]
                print(
                    f"| {world} | {baseline} | {name} | {fmean(cells.values()):.1f} | {fmean(spent):.0f} "
                    f"| {BUDGET / fmean(spent):.2f} | {BUDGET / max(spent):.2f} to {BUDGET / min(spent):.2f} "
                    f"| {sum(len(run.pairs) for run in runs)} |",
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
