"""Options that several commands share."""

from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

policy_option = click.option("--policy", type=FILE, help="A policy file. Left out, the default policy.")
json_option = click.option("--json", "as_json", is_flag=True, envvar="WATCHMAN_JSON", help="Print JSON.")
store_option = click.option(
    "--store",
    metavar="URL",
    help="sqlite:///PATH or redis://HOST:PORT. Left out, a SQLite file in the user's state folder.",
)
