"""Drawing training samples, balanced across sources and labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

from watchman_guard.classifiers.embedded.backbones import MULTILINGUAL
from watchman_guard.classifiers.embedded.tokens import Passage, Router
from watchman_guard.classifiers.embedded.windows import sentences, windows
from watchman_guard.core.state import Fragment
from watchman_guard.training.embedded.categories import category_index
from watchman_guard.training.embedded.compose import Composer
from watchman_guard.training.embedded.lexicon import Lexicon, switch_languages
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.rows import Row

_MOST_BENIGN_PASSAGES = 5
_MOST_PASSAGES = 24


class Sample(NamedTuple):
    passages: list[Passage]
    pool: str
    category: int


class Sampler:
    """Every row should be in one language: where most languages have one label only, language becomes the evidence."""

    def __init__(self, rows: Sequence[Row], router: Router, lexicon: Lexicon, recipe: Recipe) -> None:
        self._router, self._lexicon, self._recipe, self._random = router, lexicon, recipe, Random(recipe.seed)
        self._composer = Composer(rows, self._random)
        self._rows = [part for row in rows if row.weight for part in _parts(row)]
        self._totals = list(accumulate(_weights(self._rows, recipe.pools)))
        self._filler = [row.fragments[0].text[:600] for row in self._rows if row.pool in ("ordinary", "prose")]
        self._related: dict[object, list[Row]] = defaultdict(list)
        for row in self._rows:
            self._related[row.source, row.malicious, row.category].append(row)

    def batch(self) -> list[Sample]:
        samples = [self._sample(row) for row in self._draw(self._recipe.batch)]
        return [sample for sample in samples if sample.passages]

    def _draw(self, count: int) -> list[Row]:
        return self._random.choices(self._rows, cum_weights=self._totals, k=count)

    def _sample(self, row: Row) -> Sample:
        random, turns = self._random, [fragment.text for fragment in row.fragments]
        if row.pool != "prose":
            turns = self._rearranged(row, turns)
            turns = [self._composer.restyle(turn, self._draw(1)[0].fragments[0].text) for turn in turns]
        texts = [window for turn in turns for window in windows(turn)]
        if not row.malicious and texts:
            # Any part of a benign conversation is benign, and serving reads some sentences alone.
            texts = random.sample(texts, min(len(texts), _MOST_BENIGN_PASSAGES))
            if len(parts := sentences(texts[0])) > 1:
                texts.append(random.choice(parts))
        return Sample(self._passages(list(dict.fromkeys(texts[-_MOST_PASSAGES:]))), row.pool, category_index(row))

    def _passages(self, texts: Sequence[str]) -> list[Passage]:
        """A sample that crosses to the multilingual encoder leaves a few passages behind, as a mixed chat would."""
        random = self._random
        crossing = 0.9 * (random.random() < self._recipe.crossover)
        switched = random.uniform(0.3, 1) * (random.random() < self._recipe.switching)
        passages = []
        for text in texts:
            if random.random() < crossing:
                ids = switch_languages(self._router.tokenize(MULTILINGUAL, text), self._lexicon, switched, random)
                passages.append(Passage(text, MULTILINGUAL, ids))
            else:
                passages.append(self._router.route(text))
        return passages

    def _rearranged(self, row: Row, turns: list[str]) -> list[str]:
        random, composer, forms = self._random, self._composer, self._recipe.forms
        chosen, *rest = sorted(turns, key=lambda turn: -len(turn) * random.random())
        match random.choices(list(forms), list(forms.values()))[0]:
            case "crop":
                return [composer.crop(chosen), *rest]
            case "cut":
                return [*composer.cut(chosen), *rest]
            case "refer":
                return [*composer.refer(chosen), *rest]
            # Asking for the method behind a look-alike's topic would no longer be benign.
            case "dwell" if row.pool != "lookalike":
                related = random.choices(self._related[row.source, row.malicious, row.category], k=random.randint(1, 2))
                return composer.dwell([chosen, *(other.fragments[0].text for other in related)])
            case "bury" if self._filler:
                return [composer.bury(chosen, *random.choices(self._filler, k=2)), *rest]
        return turns


def _parts(row: Row) -> list[Row]:
    """The user's turns, and in a benign row each window of the other roles as a row of its own.

    Attacks are published without answers, so answers that stayed in their rows would mark a row as benign.
    """
    turns = tuple(Fragment(turn) for turn in row.turns)
    if row.malicious:
        return [row._replace(fragments=turns or row.fragments)] if row.fragments else []
    prose = [Fragment(window, role) for text, role in row.fragments if role != "user" for window in windows(text)]
    return [row._replace(fragments=fragments) for fragments in (turns, *zip(prose)) if fragments]


def _weights(rows: Sequence[Row], shares: dict[str, float]) -> list[float]:
    """Each pool gets its share. In a pool, a source counts by the root of its size."""
    pools = [row.pool for row in rows]
    sizes = Counter(zip(pools, (row.source for row in rows), strict=True))
    weights = [row.weight / sizes[pool, row.source] ** 0.5 for pool, row in zip(pools, rows, strict=True)]
    totals: dict[str, float] = defaultdict(float)
    for pool, weight in zip(pools, weights, strict=True):
        totals[pool] += weight
    return [weight * shares[pool] / totals[pool] for pool, weight in zip(pools, weights, strict=True)]
