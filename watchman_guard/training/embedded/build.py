"""Training the adapters and the head: afresh, as the shipped model was, or onwards from a model."""

from collections.abc import Sequence
from itertools import islice
from random import Random

import numpy as np
import torch
import transformers
from rich.console import Console
from rich.progress import Progress

from watchman_guard.classifiers.embedded.backbones import BACKBONES, ENGLISH, MULTILINGUAL
from watchman_guard.classifiers.embedded.model import THRESHOLD, About, Model, Tensors
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.classifiers.embedded.tokens import Router
from watchman_guard.errors import DataError
from watchman_guard.training.embedded.calibrate import calibrate, calibrate_like, evidence_of
from watchman_guard.training.embedded.categories import CATEGORIES
from watchman_guard.training.embedded.fit import fit
from watchman_guard.training.embedded.labels import weigh_labels
from watchman_guard.training.embedded.lexicon import induce_lexicon
from watchman_guard.training.embedded.network import Network
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.routing import fit_foreignness, training_router
from watchman_guard.training.embedded.rows import Row, hold_out, library_rows, written_rows
from watchman_guard.training.embedded.sampler import Sampler

_HELD_PERCENT = 8
_STORED_ATTACKS = 300
_REHEARSED = 300


def afresh(rows: Sequence[Row], held: Sequence[Row], recipe: Recipe) -> Model:
    """Rows in other languages than English fit the router and set the threshold, and are not trained on."""
    own, own_held = hold_out([*written_rows(), *library_rows()], _HELD_PERCENT)
    english = [row for row in (*rows, *own) if row.language == "en"]
    if not any(row.malicious for row in english):
        raise DataError("there is no conversation in English that is labelled `malicious`. Add some")
    foreignness = fit_foreignness([*rows, *own])
    router, network = training_router(foreignness), _network(recipe)
    english = weigh_labels(english, network.towers[ENGLISH], router, recipe)
    _fit(network, english, router, recipe)
    model = Model(About(CATEGORIES), network.export() | {"router.foreignness": foreignness.astype(np.float16)})
    return finish(model, english, [*held, *own_held], recipe.seed)


def from_model(start: Model, rows: Sequence[Row], recipe: Recipe) -> Model:
    """The package's benign conversations are mixed in, and go on being refused as seldom as they were."""
    _require_rehearsal(start, rows)
    own, own_held = hold_out(written_rows(), _HELD_PERCENT)
    network = _network(recipe)
    network.restore(start.tensors)
    router = training_router(start.part("router")["foreignness"])
    _fit(network, [*rows, *(row for row in own if row.language == "en")], router, recipe)
    return calibrate_like(Model(start.about, start.tensors | network.export()).without_floor(), start, own_held)


def finish(model: Model, fitted: Sequence[Row], held: Sequence[Row], seed: int) -> Model:
    model = calibrate(model, [row for row in held if not row.malicious], seed)
    return Model(model.about, model.tensors | _attack_embeddings(model, fitted, Random(seed)))


def _require_rehearsal(start: Model, rows: Sequence[Row]) -> None:
    """An adapter that sees none of the attacks that it knows forgets nearly all of them, and the package holds none."""
    reading = Reading(start)
    known = (row for row in rows if row.malicious and reading.head.risk(evidence_of(reading, row)) >= THRESHOLD)
    if (count := len(list(islice(known, _REHEARSED)))) < _REHEARSED:
        raise DataError(
            f"the adapter would forget the attacks that it knows: DATA has {count} that the model already refuses, "
            f"and needs {_REHEARSED}. Add published attacks (docs/training.md), or use `--fit head`"
        )


def _network(recipe: Recipe) -> Network:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.manual_seed(recipe.seed)
    return Network(recipe).to("cuda" if torch.cuda.is_available() else "cpu")


def _fit(network: Network, rows: Sequence[Row], router: Router, recipe: Recipe) -> None:
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Preparing", total=recipe.steps)
        words = network.towers[MULTILINGUAL].words.weight
        lexicon = induce_lexicon(rows, words, router) if recipe.switching else {}
        sampler = Sampler(rows, router, lexicon, recipe)
        fit(network, sampler, recipe, lambda loss: progress.update(task, advance=1, description=f"Loss {loss:.2f}"))


def _attack_embeddings(model: Model, rows: Sequence[Row], random: Random) -> Tensors:
    """What adapt.py must never excuse. Embeddings are stored, so that the package holds no attack's text."""
    attacks = [row for row in rows if row.malicious and row.turns]
    chosen = random.choices(attacks, [row.weight for row in attacks], k=_STORED_ATTACKS)
    reading = Reading(model)
    return {
        f"{backbone.name}.attacks": np.array(
            [reading.embed(reading.router.send(backbone, row.turns[0][:400])) for row in chosen], np.float16
        )
        for backbone in BACKBONES
    }
