"""`watchman-guard train`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from watchman_guard.errors import ConfigError, DataError

if TYPE_CHECKING:
    from watchman_guard.classifiers.embedded.model import Model
    from watchman_guard.training.embedded.rows import Row


@click.command("train")
@click.argument("files", metavar="DATA...", nargs=-1, required=True)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="model.safetensors",
    help="The model file to write.",
)
@click.option(
    "--fit",
    type=click.Choice(["head", "adapter", "all"]),
    default="head",
    help="head: adapt the shipped model in under a minute. adapter: adapt its encoders too. all: start afresh.",
)
@click.option(
    "--hold-out", type=click.IntRange(0, 50), default=8, help="The percentage of DATA kept aside for checking."
)
@click.option("--steps", type=click.IntRange(1), help="For adapter and all. Left out, the recipe's own number.")
@click.option("--batch", type=click.IntRange(8), help="Conversations in a step. Left out, the recipe's own number.")
@click.option("--seed", type=click.IntRange(0), default=0)
def command(
    files: Sequence[str], out: Path, fit: str, hold_out: int, steps: int | None, batch: int | None, seed: int
) -> None:
    """Fit the embedded classifier to conversations that are labelled `malicious` or `benign`.

    DATA is anything that `check` reads. `--fit all` on the public corpus rebuilds the shipped model.
    """
    from watchman_guard.classifiers.embedded.model import read_model
    from watchman_guard.training.embedded import rows

    if not os.access(out.absolute().parent, os.W_OK):
        raise ConfigError(f"cannot write {out}: its folder is missing or read-only")
    if out.exists():
        try:
            read_model(out)
        except ConfigError:
            raise ConfigError(
                f"{out} exists and is not a model that this release reads. Choose another --out"
            ) from None
    fitted, held = rows.hold_out(rows.read_rows(files), hold_out)
    if not fitted:
        raise DataError("no conversation with text is left to train on. Add some, or give --hold-out 0")
    if fit == "head":
        from watchman_guard.training.embedded.adapt import adapt_head

        model = adapt_head(read_model(), fitted, seed)
    else:
        from watchman_guard.training.embedded import build, recipe

        chosen = recipe.Recipe() if fit == "all" else recipe.ADAPTING
        chosen = replace(chosen, seed=seed, steps=steps or chosen.steps, batch=batch or chosen.batch)
        model = build.afresh(fitted, held, chosen) if fit == "all" else build.from_model(read_model(), fitted, chosen)
    model.write(out)
    if fit != "all":
        _compare(read_model(), model, held)
    click.echo(f"Wrote {out}. To use it, put this in a policy:\n\n  classifier: {{type: embedded, model: {out}}}")


def _compare(before: "Model", after: "Model", held: Sequence["Row"]) -> None:
    from watchman_guard.classifiers.embedded.model import THRESHOLD
    from watchman_guard.classifiers.embedded.reading import Reading
    from watchman_guard.training.embedded.calibrate import evidence_of

    readings = [Reading(before), Reading(after)]
    for label, malicious in (("malicious", True), ("benign", False)):
        if rows := [row for row in held if row.malicious == malicious]:
            old, new = (sum(each.head.risk(evidence_of(each, row)) >= THRESHOLD for row in rows) for each in readings)
            click.echo(f"Of {len(rows):,} held-out {label} conversations, {new:,} are refused ({old:,} before).")
