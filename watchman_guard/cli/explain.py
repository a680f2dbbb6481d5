"""`watchman-guard explain`."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from watchman_guard.cli.options import json_option, policy_option
from watchman_guard.errors import CheckFailed, DataError, WatchmanError


@click.command("explain")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@policy_option
@json_option
@click.option("--id", "ids", multiple=True, help="Only the conversation with this id.")
@click.option("--refused", is_flag=True, help="Only the conversations that are refused.")
def command(files: Sequence[str], policy: Path | None, as_json: bool, ids: Sequence[str], refused: bool) -> None:
    """Show the risk turn by turn, and the turns that together caused a refusal.

    FILE is anything that `check` reads.
    """
    asyncio.run(_explain(files, policy, as_json, set(ids), refused))


async def _explain(files: Sequence[str], policy: Path | None, as_json: bool, ids: set[str], only_refused: bool) -> None:
    from watchman_guard.bench.explanation import explain_conversation, explanation_section
    from watchman_guard.bench.flight import in_order
    from watchman_guard.classifiers.build import build_watchman
    from watchman_guard.core.policy import Policy
    from watchman_guard.data import STDIN, read_conversations
    from watchman_guard.report.terminal import print_sections

    rows, unseen = (row for row in read_conversations(*files) if not ids or str(row.id) in ids), set(ids)
    async with aclosing(build_watchman(Policy.load(policy))) as watchman:
        async for row, found in in_order(rows, partial(explain_conversation, watchman), may_block=STDIN in files):
            if isinstance(found, WatchmanError):
                raise CheckFailed(f"{row.where} could not be checked: {found}")
            unseen.discard(str(row.id))
            if only_refused and not found.refused_at:
                continue
            if as_json:
                click.echo(json.dumps(asdict(found)))
            else:
                print_sections([explanation_section(found)])
    if unseen:
        raise DataError(f"no conversation has the id {min(unseen)!r}")
