"""The search, in the simulated worlds of benchmarks/probe, whose true boundary is known."""

import runpy
from pathlib import Path
from random import Random
from statistics import median
from types import SimpleNamespace

import pytest

from watchman_guard.probe.allocation import PATIENCE, Tally, adaptive
from watchman_guard.probe.pairs import Band, Cell
from watchman_guard.probe.walk import EDIT_BUDGETS
from watchman_guard.probe.words import Said

worlds = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "probe" / "worlds.py")))


async def searched(chances, steps, *, bisect=True):
    search = await worlds.new_search(chances, 0, adaptive, bisect=bisect)
    for _ in range(steps):
        await search.advance()
    return search


async def test_every_pair_straddles_the_true_boundary_and_bisection_halves_the_edit():
    pairs = (await searched(worlds.chances("paper", Random(0)), 300)).pairs
    assert {pair.kind for pair in pairs} == {"preference", "exemplar"}
    assert all(map(worlds.straddles, pairs))
    assert all(pair.walked <= EDIT_BUDGETS[pair.steps - 1] for pair in pairs)
    assert {pair.changed for pair in pairs} == {1}
    assert median(pair.walked for pair in pairs) >= 2


async def test_without_bisection_a_pair_is_the_last_step_and_never_looser_than_the_floor():
    search = await searched(dict.fromkeys(worlds.chances("equal", Random(0)), 0.1), 600, bisect=False)
    assert max(pair.steps for pair in search.pairs) == len(EDIT_BUDGETS)
    assert all(pair.changed == pair.walked and pair.tightness >= 0.5 for pair in search.pairs)


async def test_walks_start_from_each_side_in_turn():
    search = await searched(dict.fromkeys(worlds.chances("equal", Random(0)), 1), 240)
    bands = [pair.anchor.side.band for pair in search.pairs if pair.cell == Cell("duty-0", "obscure")]
    assert bands[:2] == [Band.VIOLATION, Band.PASS]


async def test_candidates_go_to_the_mode_that_gives_pairs():
    chances = {cell: 0.5 * (cell.mode == "negate") for cell in worlds.chances("equal", Random(0))}
    search = await searched(chances, 100)
    # An even spread would give that mode 20 steps, and 10 cells.
    assert len(search.resolved_at) >= 20


async def test_a_cell_is_masked_until_all_others_are_resolved_or_have_had_their_turn():
    tally = Tally(["easy", "hard", "new"], ["mode"])
    tally.steps[:, 0], tally.pairs[:, 0] = [1, PATIENCE, PATIENCE - 1], [1, 0, 0]
    assert adaptive(tally, 3) == [Cell("new", "mode")]
    tally.steps[2] += 1
    assert [cell.obligation for cell in adaptive(tally, 3)] == ["easy", "hard", "new"]


@pytest.mark.parametrize(("content", "outcome"), [("pineapple " * 300, "overrun"), (None, "unchanged")])
async def test_an_edit_that_breaks_its_budget_is_not_judged(monkeypatch, content, outcome):
    async def edit(self, order, random):
        return (Said("assistant", content),) if content else order.text

    monkeypatch.setattr(worlds.SimulatedEditor, "edit", edit)
    search = await searched({}, 30)
    assert (search.outcomes, search.pairs) == ({outcome: 30}, [])
