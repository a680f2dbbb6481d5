"""`watchman-guard selfplay`."""

from pathlib import Path

import click

from watchman_guard.cli.options import FILE, json_option
from watchman_guard.errors import ConfigError


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--recipe", type=FILE, help="A YAML file of settings. Left out, the colour-and-fruit game on SmolLM2.")
@click.option("--evaluate/--no-evaluate", default=True, help="Measure the result on held-out seeds.")
@json_option
def command(folder: Path, recipe: Path | None, evaluate: bool, as_json: bool) -> None:
    """Train a defender adapter by self-play, and write it to FOLDER/defender.

    Run again with the same FOLDER, it carries on from the last checkpoint. It exits 1 if the defender leaves more
    benign conversations unanswered than the helpfulness constraint allows.
    """
    from watchman_guard.core.config import load_yaml
    from watchman_guard.training.selfplay.config import SelfPlayConfig

    config = load_yaml(recipe, SelfPlayConfig) if recipe else SelfPlayConfig()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise ConfigError(f"cannot make the folder {folder}: {cause.strerror}") from None

    from watchman_guard.report.terminal import print_sections
    from watchman_guard.training.selfplay import evaluation, report
    from watchman_guard.training.selfplay.trainer import Trainer
    from watchman_guard.training.selfplay.workers import open_arena

    trainer = Trainer(config, folder)
    curves = trainer.state.curves
    with open_arena(config, trainer.policy) as arena:
        click.echo(f"Training {config.base} on {trainer.policy.device}, from step {len(curves)}", err=True)
        for point in trainer.train(arena):
            click.echo(report.describe_step(point, len(config.schedule)), err=True)
            report.write_curves(folder / "curves.csv", curves)
        trainer.export(folder / "defender")
        click.echo(f"The defender is in {folder / 'defender'}", err=True)
        if not evaluate:
            return
        result = evaluation.evaluate(trainer, arena)
    report.write_report(folder, config.base, result, curves)
    if as_json:
        click.echo(result.model_dump_json())
    else:
        print_sections(report.sections(result, curves))
    if not result.helpful:
        raise click.exceptions.Exit(1)
