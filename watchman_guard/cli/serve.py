"""`watchman-guard serve`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from watchman_guard.cli.options import FILE, policy_option, store_option


@click.command()
@click.option("--upstream", metavar="URL", help="The model's base URL. Left out, a built-in stand-in answers.")
@click.option("--upstreams", type=FILE, help="A file of several upstreams or providers, chosen by model name.")
@click.option(
    "--defender",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Answer with a defender adapter written by `selfplay`.",
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080)
@policy_option
@store_option
@click.option("--workers", type=click.IntRange(min=1), default=1, help="Processes. Each uses about one core.")
@click.option("--upstream-key", metavar="KEY", help="Send this key upstream instead of the caller's.")
@click.option(
    "--proxy-key",
    "proxy_keys",
    metavar="KEY",
    multiple=True,
    envvar="WATCHMAN_PROXY_KEY",
    help="A key that callers may use. Repeat it, or part the keys with spaces in the variable.",
)
@click.option(
    "--record", type=click.Path(dir_okay=False, path_type=Path), help="Append conversations, text included, to a file."
)
@click.option("--drain", type=click.IntRange(min=0), default=120, help="Seconds that streams get to end on SIGTERM.")
def command(host: str, port: int, workers: int, drain: int, **options: Any) -> None:
    """Run the proxy."""
    import uvicorn

    from watchman_guard.proxy.settings import VARIABLE, Settings

    settings = Settings(**options)
    settings.check()
    os.environ[VARIABLE] = settings.model_dump_json()
    with _shared_metrics(workers):
        from watchman_guard.proxy import app

        if workers > 1:
            app.rehearse(settings)
        click.echo(f"Watchman Guard on http://{host}:{port}/v1, in front of {settings.describe_upstream()}", err=True)
        uvicorn.run(
            f"{app.__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            ws="none",
            timeout_keep_alive=75,  # Longer than load balancers keep an idle connection.
            timeout_graceful_shutdown=drain,
        )


@contextmanager
def _shared_metrics(workers: int) -> Iterator[None]:
    """Workers count in files, so that any one of them can answer a scrape for all."""
    if workers == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="watchman-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield
