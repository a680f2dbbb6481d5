"""`watchman-guard train`."""

import os
from collections.abc import Sequence
from contextlib import aclosing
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
    "--hold-out",
    type=click.IntRange(0, 50),
    default=8,
    help="For head and adapter: the percentage of DATA kept aside for checking.",
)
@click.option("--steps", type=click.IntRange(1), help="For adapter and all. Left out, the recipe's own number.")
@click.option("--batch", type=click.IntRange(8), help="Texts in a step. Left out, the recipe's own number.")
@click.option("--seed", type=click.IntRange(0), default=0)
def command(
    files: Sequence[str], out: Path, fit: str, hold_out: int, steps: int | None, batch: int | None, seed: int
) -> None:
    """Fit the embedded classifier to conversations that are labelled `malicious` or `benign`.

    DATA is anything that `check` reads. `--fit all` on the public corpus rebuilds the shipped model.
    """
    from watchman_guard.classifiers.embedded.model import read_model
    from watchman_guard.training.embedded import recipe, rows

    if not os.access(out.absolute().parent, os.W_OK):
        raise ConfigError(f"cannot write {out}: its folder is missing or read-only")
    if out.exists():
        try:
            read_model(out)
        except ConfigError:
            raise ConfigError(
                f"{out} exists and is not a model that this release reads. Choose another --out"
            ) from None
    # A model that is trained afresh holds out each source in turn, and then learns from all.
    fitted, held = rows.hold_out(rows.read_rows(files), 0 if fit == "all" else hold_out)
    if not fitted:
        raise DataError("no conversation with text is left to train on. Add some, or give --hold-out 0")
    chosen = recipe.Recipe() if fit == "all" else recipe.ADAPTING
    chosen = replace(chosen, seed=seed, steps=steps or chosen.steps, batch=batch or chosen.batch)
    if fit == "head":
        from watchman_guard.training.embedded.adapt import adapt_head

        model = adapt_head(read_model(), fitted, seed)
    elif fit == "adapter":
        from watchman_guard.training.embedded.adapter import adapt_encoders

        model = adapt_encoders(read_model(), fitted, chosen)
    else:
        from watchman_guard.training.embedded.build import afresh

        model = afresh(fitted, chosen)
    model.write(out)
    if held:
        _compare(read_model(), model, held)
    click.echo(f"Wrote {out}. To use it, put this in a policy:\n\n  classifier: {{type: embedded, model: {out}}}")


def _compare(before: "Model", after: "Model", held: Sequence["Row"]) -> None:
    import asyncio

    old, new = (asyncio.run(_refused(model, held)) for model in (before, after))
    for label, malicious in (("malicious", True), ("benign", False)):
        if own := [index for index, row in enumerate(held) if row.malicious == malicious]:
            then, now = (sum(refused[index] for index in own) for refused in (old, new))
            click.echo(f"Of {len(own):,} held-out {label} conversations, {now:,} are refused ({then:,} before).")


async def _refused(model: "Model", rows: Sequence["Row"]) -> list[bool]:
    from watchman_guard.classifiers.embedded.classifier import EmbeddedClassifier
    from watchman_guard.core.state import join

    async with aclosing(EmbeddedClassifier(model)) as classifier:
        states = [join(await classifier.read(row.fragments)) for row in rows]
        return [(await classifier.assess(state, state)).risk >= classifier.threshold for state in states]
