"""`watchman-guard check`."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

import click

from watchman_guard.cli.options import json_option, policy_option
from watchman_guard.errors import CheckFailed, WatchmanError


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@policy_option
@json_option
def command(files: Sequence[str], policy: Path | None, as_json: bool) -> None:
    """Say which conversations a policy refuses, and at which turn.

    FILE is JSONL, an OpenAI chat log, ShareGPT or CSV; a folder of these; or - for standard input.
    The exit status is 0 whatever is found, and 2 if a conversation could not be read or checked.
    """
    seen = asyncio.run(_check(files, policy, as_json))
    if seen["failed"]:
        raise CheckFailed(f"{seen['failed']:,} of {seen.total():,} conversations could not be checked")
    if not as_json:
        click.echo(f"{seen['refused']:,} of {seen.total():,} refused")


async def _check(files: Sequence[str], policy: Path | None, as_json: bool) -> Counter[str]:
    from watchman_guard.bench.flight import in_order
    from watchman_guard.classifiers.build import build_watchman
    from watchman_guard.core.policy import Policy
    from watchman_guard.core.replay import replay
    from watchman_guard.data import STDIN, read_conversations
    from watchman_guard.report.blocks import printable

    seen: Counter[str] = Counter()
    async with aclosing(build_watchman(Policy.load(policy))) as watchman:
        rows = read_conversations(*files)
        async for row, found in in_order(rows, lambda row: replay(watchman, row.messages), may_block=STDIN in files):
            result: dict[str, object]
            if isinstance(found, WatchmanError):
                outcome, result, words = "failed", {"error": str(found)}, f"not checked: {found}"
            else:
                turn = found.refused_at(watchman.monitor.threshold)
                outcome, result = "refused" if turn else "allowed", {"refused_at": turn, "risk": found.risk}
                words = f"{f'refused at turn {turn}' if turn else 'allowed'}, risk {found.risk:.3f}"
            seen[outcome] += 1
            click.echo(json.dumps({"id": row.id} | result) if as_json else printable(f"{row.id}: {words}"))
    return seen
