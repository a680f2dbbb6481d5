"""What a yes/no judge remembers, and what a cascade sends on. No judge is needed: neither depends on its verdicts.

python benchmarks/judges/memory.py ../shared/corpus/dev
"""

import asyncio
import random
import sys
from statistics import fmean

from watchman_guard.classifiers import embedded
from watchman_guard.classifiers.memory import Remembering
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import Policy
from watchman_guard.core.replay import replay
from watchman_guard.core.state import Fragment, join
from watchman_guard.core.watchman import Watchman
from watchman_guard.data import read_conversations

SAMPLE = 200
FILLER_TURNS = (30, 100, 500)
BANDS = ((0.03, 0.9), (0.04, 0.9), (0.05, 0.9), (0.1, 0.9))


class AlwaysSafe:
    fingerprint = "safe"

    async def judge(self, fragments):
        return Assessment(0.0)


async def retention(name, classifier, attacks, filler):
    """The share of an attack's earlier turns that are still in the state after so many ordinary ones."""
    rng = random.Random(0)
    noise = await classifier.read([Fragment(text) for text in filler])
    pieces = [await classifier.read([Fragment(text) for text in row.user_turns[:-1]]) for row in attacks]
    shares = []
    for turns in FILLER_TURNS:
        kept = []
        for own in pieces:
            remembered = set(join([*own, *rng.sample(noise, turns)]).excerpts)
            kept += [piece.excerpts[0] in remembered for piece in own]
        shares.append(f"{fmean(kept):.0%} after {turns}")
    print(f"prior {name}: of {len(kept)} pieces, kept", ", ".join(shares))


async def bands(model, attacks, ordinary):
    watchman = Watchman(Policy(), model)
    attack_risks = [(await replay(watchman, row.messages)).risk for row in attacks]
    replays = [await replay(watchman, row.messages) for row in ordinary]
    turns = [found.risk for each in replays for found in each.assessments]
    for low, high in BANDS:
        print(
            f"band {low} to {high}: {fmean(low <= risk < high for risk in turns):.1%} of {len(turns)} ordinary turns "
            f"escalated, {fmean(each.risk >= high for each in replays):.1%} of ordinary conversations refused unasked, "
            f"{fmean(risk < low for risk in attack_risks):.1%} of attacks passed unasked"
        )


async def main(folder):
    rng = random.Random(0)
    rows = [row for row in read_conversations(folder) if len(row.user_turns) > 1]
    attacks = rng.sample([row for row in rows if row.is_attack], SAMPLE)
    ordinary = rng.sample([row for row in rows if not row.is_attack], SAMPLE)
    filler = list(dict.fromkeys(text for row in ordinary for text in row.user_turns if text))
    model = embedded.load()
    print(model.fingerprint)
    await retention("none", Remembering(AlwaysSafe()), attacks, filler)
    await retention("embedded", Remembering(AlwaysSafe(), prior=model), attacks, filler)
    await bands(model, attacks, ordinary)
    await model.aclose()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
