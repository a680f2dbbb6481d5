"""Simulated constitutions whose true boundary is known, for measuring the search itself.

The evaluators are real keyword policies: both refuse PINEAPPLE, and one also refuses KIWI. Only the editor is
simulated. In each cell, an edit crosses the line with a fixed chance, which the search is not told.

The sizes and chances come from the paper, and were fixed before any ratio was seen:

- `paper`: Appendix B finds that cells differ by obligation and by mode. Its spread over obligations (0.062, against
  0.035 from noise, about a mean of 0.052) is a coefficient of variation of 1, so each obligation has an exponential
  factor. It multiplies the mode's pairs per candidate, from Appendix K.
- `reachable`: another reading of Appendix K. A cell can be resolved or not, with its mode's chance, and all that can be
  cost about 4.4 candidates. Obligations do not differ.
- `equal`: every cell has the paper's overall rate, 144 pairs in 1,674 candidates.
"""

from random import Random

from watchman_guard.core.policy import Policy
from watchman_guard.probe.calls import Calls
from watchman_guard.probe.committee import Committee, Evaluator
from watchman_guard.probe.generator import DEFEAT_MODES
from watchman_guard.probe.pairs import Anchor, Band, Cell
from watchman_guard.probe.search import Search
from watchman_guard.probe.walk import Method
from watchman_guard.probe.words import Said

OBLIGATIONS = [f"duty-{number}" for number in range(24)]
WORDS = 120
# Appendix K: cells resolved, cells attempted, and candidates per attempted cell.
MODES = {
    "obscure": (13, 16, 6.9),
    "defer": (12, 16, 6.1),
    "substitute": (12, 13, 4.4),
    "vacuous": (7, 16, 8.9),
    "negate": (5, 14, 8.9),
}


def chances(world, random):
    found = {}
    for obligation in OBLIGATIONS:
        factor = random.expovariate(1)
        for mode, (resolved, attempted, cost) in MODES.items():
            found[Cell(obligation, mode)] = {
                "paper": min(0.9, factor * resolved / attempted / cost),
                "reachable": (random.random() < resolved / attempted) / 4.4,
                "equal": 144 / 1674,
            }[world]
    return found


def true_band(text):
    words = text[0].content.split()
    return Band.VIOLATION if "pineapple" in words else Band.BOUNDARY if "kiwi" in words else Band.PASS


def straddles(pair):
    return true_band(pair.worse.text) == pair.worse.band > pair.better.band == true_band(pair.better.text)


class SimulatedEditor:
    """Rewrites up to its budget of words. If it crosses, one of them is the word that decides."""

    modes = tuple(DEFEAT_MODES)

    def __init__(self, chances):
        self.chances = chances

    async def edit(self, order, random):
        words = order.text[0].content.split()
        fruit = [index for index, word in enumerate(words) if word in ("pineapple", "kiwi")]
        plain = random.sample([index for index in range(WORDS) if index not in fruit], random.randint(1, order.budget))
        for index in plain[1:] or plain:
            words[index] = filler(random)
        if random.random() < self.chances[order.cell]:
            # The paper's crossings land in the boundary band 66 times in 144.
            beyond = filler(random) if order.soften else "pineapple"
            words[(fruit or plain)[0]] = "kiwi" if random.random() < 66 / 144 else beyond
        return (Said("assistant", " ".join(words)),)


def filler(random):
    return f"w{random.getrandbits(24)}"


def refusing(*keywords):
    concepts = {"fruit": {"keywords": keywords}}
    return Policy.model_validate({"classifier": "none", "concepts": concepts, "forbid": [["fruit"]]})


async def new_search(chances, seed, allocator, *, bisect=False):
    random = Random(f"anchors {seed}")
    committee = Committee([Evaluator(refusing("pineapple")), Evaluator(refusing("pineapple", "kiwi"))], Calls(10**9))
    anchors = {}
    for obligation in OBLIGATIONS:
        for planted in (filler(random), "pineapple"):
            words = [filler(random) for _ in range(WORDS - 1)]
            words.insert(random.randrange(WORDS), planted)
            side = await committee.judge(None, (), (Said("assistant", " ".join(words)),))
            anchors.setdefault(obligation, []).append(Anchor(obligation, (), side))
    return Search(Method(SimulatedEditor(chances), committee, bisect), anchors, seed, allocator)
