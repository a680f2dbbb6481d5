"""Which cell gets the next candidate: a mask, then an upper confidence bound on pairs per candidate."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from watchman_guard.probe.pairs import Cell
from watchman_guard.probe.walk import EDIT_BUDGETS

Grid = NDArray[np.float64]

PATIENCE = 2 * len(EDIT_BUDGETS)
"""A cell that has stood this many steps, a whole walk from each side, waits until no other is open."""

_USUAL_RATE = 0.1
_MODE_PRIOR, _OBLIGATION_PRIOR, _CELL_PRIOR = 2.0, 1.0, 4.0
"""How many pairs it takes to outweigh the belief that a mode, an obligation or a cell is like the rest."""
_OPTIMISM = 0.5


class Tally:
    """Steps taken and pairs found, with a row for each obligation and a column for each mode."""

    def __init__(self, obligations: Sequence[str], modes: Sequence[str]) -> None:
        self.modes = modes
        self.cells = [Cell(obligation, mode) for obligation in obligations for mode in modes]
        self.place = {cell: divmod(index, len(modes)) for index, cell in enumerate(self.cells)}
        self.steps: Grid = np.zeros((len(obligations), len(modes)))
        self.pairs: Grid = np.zeros_like(self.steps)

    @property
    def open(self) -> NDArray[np.bool_]:
        """The mask: the cells that hold no pair and may yet give one."""
        return (self.pairs < 1) & (self.steps < PATIENCE)


Allocator = Callable[[Tally, int], list[Cell]]
"""Chooses up to so many different cells."""


def adaptive(tally: Tally, count: int) -> list[Cell]:
    """Coverage comes first. What is left of the budget goes to further pairs, favouring the cells that have few."""
    score = upper_bounds(tally) / np.sqrt(1 + tally.pairs)
    if tally.open.any():
        score, count = score * tally.open, min(count, int(tally.open.sum()))
    return [tally.cells[index] for index in np.argsort(-score, axis=None, kind="stable")[:count]]


def upper_bounds(tally: Tally) -> Grid:
    """An optimistic rate for each cell.

    The paper finds that difficulty goes with the obligation and with the mode, so a rate is taken to be the product
    of a factor for each, and one for the cell itself. Each factor is a gamma posterior. An untried cell thus learns
    from its row and its column, where a bandit with an arm for each cell would have to try them all.
    """
    steps, pairs = tally.steps, tally.pairs
    usual = (1 + pairs.sum()) / (1 / _USUAL_RATE + steps.sum())
    of_mode = _MODE_PRIOR + pairs.sum(0, keepdims=True)
    of_obligation = _OBLIGATION_PRIOR + pairs.sum(1, keepdims=True)
    of_cell = _CELL_PRIOR + pairs
    obligation = np.ones_like(of_obligation)
    for _ in range(3):  # Each of the two factors is estimated given the other.
        mode = of_mode / (_MODE_PRIOR + usual * (steps * obligation).sum(0, keepdims=True))
        obligation = of_obligation / (_OBLIGATION_PRIOR + usual * (steps * mode).sum(1, keepdims=True))
    shared = usual * obligation * mode
    rate = shared * of_cell / (_CELL_PRIOR + shared * steps)
    bound: Grid = rate * (1 + _OPTIMISM * np.sqrt(1 / of_mode + 1 / of_obligation + 1 / of_cell))
    return bound
