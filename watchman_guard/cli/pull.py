"""`watchman-guard pull`."""

from pathlib import Path

import click

from watchman_guard.cli.options import policy_option


@click.command("pull")
@policy_option
def command(policy: Path | None) -> None:
    """Fetch and compile the embedded model ahead of time, for a machine with no network.

    With --policy, also the policy's own trained model and what its example sentences need. Copy the folder that
    this names to the other machine, and point WATCHMAN_CACHE at it.
    """
    import asyncio

    from watchman_guard.classifiers import embedded
    from watchman_guard.classifiers.build import build_watchman
    from watchman_guard.classifiers.embedded.cache import cache_folder
    from watchman_guard.core.policy import Policy

    chosen = Policy.load(policy)
    asyncio.run(embedded.load().aclose())
    if policy:
        asyncio.run(build_watchman(chosen).aclose())
    click.echo(f"The model is ready in {cache_folder().absolute()}")
