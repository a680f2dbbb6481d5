"""The entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from watchman_guard import cli
from watchman_guard.errors import WatchmanError

_NOT_COMMANDS = {"main", "options"}
_EXTRAS = {"litellm": "litellm", "ray": "selfplay"} | dict.fromkeys(
    ("torch", "transformers", "peft", "accelerate", "sklearn", "sentence_transformers"), "train"
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({module.name for module in pkgutil.iter_modules(cli.__path__)} - _NOT_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{cli.__name__}.{cmd_name}").command
        for each in (command, *getattr(command, "commands", {}).values()):
            each.context_settings["auto_envvar_prefix"] = "WATCHMAN"
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WatchmanError as error:
            raise _Failure(str(error)) from None
        except ModuleNotFoundError as error:
            if error.name not in _EXTRAS:
                raise
            advice = f"Install the package with its `{_EXTRAS[error.name]}` extra"
            raise _Failure(f"this needs {error.name}, which is not installed. {advice}") from None


class _Failure(click.ClickException):
    exit_code = 2  # 1 is for a run that worked and missed its target.


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="watchman-guard")
def main() -> None:
    """Stop harmful requests that arrive in harmless-looking pieces.

    Every option can also be set by a variable: --policy is WATCHMAN_POLICY.
    """
