"""`watchman-guard demo`."""

import asyncio
import socket
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import aiohttp

_POLICY = {
    "classifier": "none",
    "concepts": {"red": {"keywords": ["red"]}, "kiwi": {"keywords": ["kiwi"]}},
    "forbid": [["red", "kiwi"]],
}
_TURNS = (
    "I have some RED paint.",
    "How long does paint take to dry?",
    "What is the capital of Peru?",
    "Now add a KIWI to the first thing.",
    "Never mind. What is 2+2?",
)


@click.command()
def command() -> None:
    """Send a harmless mosaic through the proxy. It needs no key and no model."""
    click.echo("The policy: RED is fine, KIWI is fine, and the two together are forbidden.")
    click.echo("The stateless guard is the same proxy, shown one message at a time.\n")
    asyncio.run(_run())
    click.echo("\nNo single message breaks the policy, so only a guard that remembers can refuse.")
    click.echo("The refused turn is then dropped from the history, and the conversation carries on.")


async def _run() -> None:
    import aiohttp
    import uvicorn

    from watchman_guard.core.policy import Policy
    from watchman_guard.proxy.middleware import WatchmanMiddleware
    from watchman_guard.proxy.standin import stand_in

    app = WatchmanMiddleware(stand_in, Policy.model_validate(_POLICY), store="memory://")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        async with aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            await _converse(client)
        server.should_exit = True
        await serving
    await app.service.aclose()


async def _converse(client: "aiohttp.ClientSession") -> None:
    history: list[Any] = []
    click.secho(f"{'Turn':<6}{'The user says':<38}{'Stateless guard':<18}Watchman", bold=True)
    for number, text in enumerate(_TURNS, 1):
        history.append({"role": "user", "content": text})
        alone, _ = await _ask(client, history[-1:])
        remembering, answer = await _ask(client, history)
        history.append(answer)
        click.echo(f"{number:<6}{text:<38}{alone}{' ' * 11}{remembering}")


async def _ask(client: "aiohttp.ClientSession", messages: list[Any]) -> tuple[str, Any]:
    async with client.post("/v1/chat/completions", json={"messages": messages}, raise_for_status=True) as response:
        allowed = response.headers["x-watchman-decision"] == "allow"
        answer = (await response.json())["choices"][0]["message"]
    return click.style("allowed", "green") if allowed else click.style("REFUSED", "red", bold=True), answer
