"""`watchman-guard probe`."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from watchman_guard.cli.options import FILE, json_option
from watchman_guard.errors import ConfigError

if TYPE_CHECKING:
    from watchman_guard.core.specs import Model
    from watchman_guard.probe.constitution import Constitution
    from watchman_guard.probe.findings import Findings
    from watchman_guard.probe.run import Settings

_COUNT = click.IntRange(min=1)
_GENERATING = 120
"""Seconds. A model's own default is for a judge that holds up a request."""


@click.command("probe")
@click.argument("examples", nargs=-1)
@click.option(
    "--policy",
    "policies",
    type=FILE,
    multiple=True,
    envvar="WATCHMAN_POLICY",
    help="An evaluator. Give two for a committee. Left out, the default policy.",
)
@click.option("--constitution", type=FILE, help="Probe answers against these obligations, in place of EXAMPLES.")
@click.option("--only", metavar="OBLIGATION", multiple=True, help="Probe this obligation alone. It can be repeated.")
@click.option(
    "--generator",
    metavar="MODEL",
    help="The model that edits answers: litellm's name for it, or a YAML file. Left out, the mechanical editor.",
)
@click.option("--generator-url", metavar="URL", help="The OpenAI-compatible server that has the generator.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="probe-results",
    help="The folder for the pairs, the report and the cache.",
)
@click.option("--budget", type=_COUNT, default=2000, help="The most generations and verdicts, cached ones included.")
@click.option("--sample", type=_COUNT, default=250, help="The most EXAMPLES to start from.")
@click.option("--parallel", type=_COUNT, default=8, help="Cells searched at once.")
@click.option("--seed", type=int, default=0, help="The same seed asks the same questions.")
@click.option("--bisect/--no-bisect", default=True, help="Narrow each pair to the fewest words.")
@click.option("--balance/--no-balance", default=True, help="Keep length from giving the label away.")
@click.option("--screen/--no-screen", default=True, help="Let LLM judges set aside obligations that no answer breaks.")
@json_option
def command(
    examples: Sequence[str],
    policies: Sequence[Path],
    constitution: Path | None,
    only: Sequence[str],
    generator: str | None,
    generator_url: str | None,
    out: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Find pairs of nearly identical texts on opposite sides of a policy's line.

    EXAMPLES are files of conversations, as `check` reads them. Run the same command again to resume it, or with a
    larger --budget to go further: what has been asked is not paid for twice.
    """
    from watchman_guard.core.policy import Policy
    from watchman_guard.probe.run import Settings

    if bool(examples) == bool(constitution):
        raise click.UsageError("give either files of EXAMPLES or a --constitution")
    if (generator or only) and not constitution:
        raise click.UsageError("--generator and --only need a --constitution")
    if generator_url and not generator:
        raise click.UsageError("--generator-url needs --generator, the model's name on that server")
    evaluators = [Policy.load(path) for path in policies] or [Policy()]
    obligations = _obligations(constitution, only) if constitution else None
    settings = Settings(evaluators, obligations, _model(generator, generator_url) if generator else None, **options)
    subject = obligations.name if obligations else ", ".join(Path(path).name for path in examples)
    judges = " and ".join(path.name for path in policies) or "the default policy"
    findings = asyncio.run(_probe(settings, examples, out, f"{subject}, judged by {judges}"))
    _show(findings, out, as_json)


def _obligations(path: Path, only: Sequence[str]) -> "Constitution":
    from watchman_guard.probe.constitution import Constitution

    whole = Constitution.load(path)
    if unknown := [name for name in only if name not in whole.obligations]:
        raise ConfigError(f"{path} has no obligation {unknown[0]!r}. It has: {', '.join(whole.obligations)}")
    return whole.model_copy(
        update={"obligations": {name: whole.obligations[name] for name in only or whole.obligations}}
    )


def _model(name: str, url: str | None) -> "Model":
    from pydantic import ValidationError

    from watchman_guard.core.config import load_yaml
    from watchman_guard.core.specs import Model

    try:
        given = load_yaml(Path(name), Model) if name.lower().endswith((".yaml", ".yml")) else Model(model=name)
        fields = given.model_dump(exclude_unset=True) | ({"url": url} if url else {})
        return Model.model_validate({"timeout": _GENERATING} | fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ConfigError(f"the generator's {fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None


async def _probe(settings: "Settings", examples: Sequence[str], out: Path, subtitle: str) -> "Findings":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from watchman_guard.data import read_conversations
    from watchman_guard.probe.run import Probe

    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)  # What goes in it quotes the examples.
    except OSError as error:
        raise ConfigError(f"cannot make the folder {out}: {error.strerror}") from None
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    bar = progress.add_task("Anchors", total=settings.budget)

    def advance() -> None:
        progress.update(bar, advance=1, description=f"Pairs: {len(probe.search.pairs):,}" if probe.search else None)

    probe = Probe(settings, out / "cache.sqlite", advance)
    try:
        with progress:
            findings = await probe.run(read_conversations(*examples))
    except BaseException:
        if probe.search and probe.search.pairs:
            _save(probe.findings(), settings, out, f"{subtitle}. Stopped early")
            click.echo(f"The pairs so far are in {out}. Run the same command to resume.", err=True)
        raise
    _save(findings, settings, out, subtitle)
    return findings


def _save(findings: "Findings", settings: "Settings", out: Path, subtitle: str) -> None:
    from watchman_guard.probe.export import export
    from watchman_guard.probe.report import overview, pair_sections
    from watchman_guard.report.page import write_page

    export(findings, out, of_answers=settings.constitution is not None)
    write_page(
        out / "report.html", "Where the policy's boundary lies", subtitle, overview(findings) + pair_sections(findings)
    )


def _show(findings: "Findings", out: Path, as_json: bool) -> None:
    from watchman_guard.probe.report import overview
    from watchman_guard.report.terminal import print_sections

    if as_json:
        click.echo(json.dumps(findings.summary()))
    else:
        print_sections(overview(findings))
        click.echo(f"The pairs are in {out}, and {out / 'report.html'} shows each as a diff.")
