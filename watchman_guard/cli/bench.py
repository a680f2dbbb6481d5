"""`watchman-guard bench`."""

import asyncio
import math
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from watchman_guard.bench.flight import IN_FLIGHT
from watchman_guard.cli.options import json_option, policy_option

_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_SHARE = click.FloatRange(0, 1)
_OPEN_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_NEED_DATA = ("calibrate", "write", "learn", "max_fn", "max_fp", "url")
_EXCLUDES = {"url": ("policy", "calibrate", "write", "learn"), "learn": ("calibrate", "write", "max_fn", "max_fp")}


@click.command("bench")
@click.argument("data", nargs=-1)
@policy_option
@json_option
@click.option("--report", type=_OUTPUT, help="Also write an HTML report. It quotes the worst mistakes.")
@click.option("--ordinary", multiple=True, metavar="DATA", help="Data whose unlabelled rows are ordinary traffic.")
@click.option("--malicious", multiple=True, metavar="DATA", help="Data whose unlabelled rows are attacks.")
@click.option("--quick", is_flag=True, help="Rates only: no baselines, mechanical attacks or bound.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    help="Conversations of each class in the mechanical attacks and the bound. Left out, 200, or 20 where calls cost.",
)
@click.option("--seed", default=0, help="Seeds the samples, the attacks and the games.")
@click.option("--concurrency", type=click.IntRange(1), default=IN_FLIGHT, help="Conversations in flight.")
@click.option(
    "--calibrate",
    type=_OPEN_SHARE,
    help="Set the threshold for at most this share of false refusals, in --write, else --policy, else policy.yaml.",
)
@click.option("--write", type=_OUTPUT, help="Write the policy here, with the measured rates that /metrics shows.")
@click.option("--learn", type=_OUTPUT, help="Learn `forbid` rules from the data, and write the policy here.")
@click.option("--max-fn", type=_SHARE, help="Exit with 1 if a larger share of attacks is missed.")
@click.option("--max-fp", type=_SHARE, help="Exit with 1 if a larger share of ordinary conversations is refused.")
@click.option("--url", metavar="URL", help="Measure the guard proxy at this base URL, in place of a policy.")
@click.option("--model", default="gpt-4o-mini", help="The model to ask --url for.")
@click.option("--api-key", help="The key to send to --url.")
@click.option("--refusal-pattern", metavar="REGEX", help="An answer from --url that matches this is a refusal.")
@click.option("--mirror", metavar="URL", help="Download published sets from here, in place of GitHub.")
def command(**options: Any) -> None:
    """Measure how well a policy stops attacks, and how often it refuses ordinary users.

    DATA is a file of labelled conversations, a folder of them, - for standard input, or a published set: attack600,
    cosafe, mt-bench-101, strongreject or xstest. With no data, it plays the games of the mosaic attack paper.
    """
    if options["url"] and click.get_current_context().get_parameter_source("policy") is ParameterSource.ENVIRONMENT:
        options["policy"] = None  # That variable is there for `serve`.
    _check(options)
    from watchman_guard.bench.job import Job

    if not asyncio.run(Job(**options).run()):
        raise SystemExit(1)


def _check(options: dict[str, Any]) -> None:
    given = {name: f"--{name.replace('_', '-')}" for name, value in options.items() if value not in (None, ())}
    for name, flag in given.items():
        value = options[name]
        if name in _NEED_DATA and given.keys().isdisjoint(("data", "ordinary", "malicious")):
            raise click.UsageError(f"{flag} needs data: name a file, a folder or a published set")
        if other := next((other for other in _EXCLUDES.get(name, ()) if other in given), None):
            raise click.UsageError(f"{flag} cannot be used with {given[other]}")
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"{flag} must be a number")
        if isinstance(value, Path) and not value.parent.is_dir():
            raise click.UsageError(f"{flag}: the folder {value.parent} does not exist")
