"""`watchman-guard state`."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

from watchman_guard.cli.options import json_option, store_option
from watchman_guard.errors import ConfigError

if TYPE_CHECKING:
    from watchman_guard.stores.base import Store
    from watchman_guard.stores.inspection import Found

_KINDS = ("user", "conversation", "response")


def _selecting(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        store_option,
        click.option("--hashed", is_flag=True, help="The ids and the key are hashes, as logs and `list` give them."),
        click.option("--credential", metavar="KEY", help="Only states made with this API key."),
        *(click.option(f"--{kind}", metavar="ID", help=f"A {kind} id, as clients send it.") for kind in _KINDS[::-1]),
    ):
        function = option(function)
    return function


@click.group("state")
def command() -> None:
    """List, inspect and erase what is remembered about users and conversations."""


@command.command("list")
@_selecting
def list_states(as_json: bool, **chosen: Any) -> None:
    """One line for each state, without any text."""
    if not asyncio.run(_print(chosen, as_json, with_text=False)) and not as_json:
        click.echo("No states.")


@command.command()
@_selecting
def show(as_json: bool, **chosen: Any) -> None:
    """States with the text that they keep. The exit status is 1 if there are none."""
    if all(chosen[kind] is None for kind in _KINDS):
        raise ConfigError("say what to show, with --user, --conversation or --response")
    if not asyncio.run(_print(chosen, as_json, with_text=True)):
        click.echo("No state has that id. If it is a hash from a log, add --hashed.", err=True)
        raise SystemExit(1)


@command.command()
@_selecting
@click.option(
    "--all",
    "everywhere",
    is_flag=True,
    allow_from_autoenv=False,
    help="Erase the id under every API key that has it. With no id and no key, erase everything.",
)
def erase(as_json: bool, everywhere: bool, **chosen: Any) -> None:
    """Erase states. A user's conversations go with the user, and a conversation's responses with it."""
    if not everywhere and all(chosen[name] is None for name in (*_KINDS, "credential")):
        raise ConfigError("say what to erase, with --user, --conversation, --response, --credential or --all")
    erased = asyncio.run(_erase(chosen, everywhere))
    click.echo(json.dumps({"erased": erased}) if as_json else f"Erased {erased:,} state{'s' * (erased != 1)}.")


@asynccontextmanager
async def _searching(chosen: dict[str, Any]) -> AsyncIterator[tuple["Store", AsyncIterator["Found"]]]:
    from watchman_guard.stores.inspection import find
    from watchman_guard.stores.open import open_store
    from watchman_guard.stores.record import hashed

    given = [name for name in (*_KINDS, "credential") if chosen[name] is not None]
    ids = {name: chosen[name].strip() if chosen["hashed"] else hashed(chosen[name].strip()) for name in given}
    credential = ids.pop("credential", None)
    async with aclosing(open_store(chosen["store"], create=False)) as store:
        yield store, find(store, ids, credential)


async def _erase(chosen: dict[str, Any], everywhere: bool) -> int:
    from watchman_guard.stores.bounds import caller

    async with _searching(chosen) as (store, states):
        keys = [state.key async for state in states]
        if not everywhere and (callers := len(set(map(caller, keys)))) > 1:
            raise ConfigError(
                f"{callers} API keys have that id, perhaps for different people, so nothing was erased. "
                "Choose one with --credential, or add --all"
            )
        return await store.delete(keys)


async def _print(chosen: dict[str, Any], as_json: bool, with_text: bool) -> bool:
    from watchman_guard.report.blocks import printable

    printed = False
    async with _searching(chosen) as (_, states):
        async for state in states:
            facts, printed = state.describe(with_text), True
            click.echo(json.dumps(facts) if as_json else "\n".join(map(printable, _lines(facts))))
    return printed


def _lines(facts: dict[str, Any]) -> list[str]:
    name = f"{facts['kind']:<12} {facts['id']}  credential {facts['credential']}"
    if "error" in facts:
        return [f"{name}  {facts['error']}"]
    concepts = ", ".join(facts["concepts"]) or "none"
    return [
        f"{name}  {facts['written']}  refusals: {facts['refusals']}  concepts: {concepts}",
        *(f"  {each['salience']:.2f}  {each['role']}: {each['text']}" for each in facts.get("excerpts", ())),
    ]
