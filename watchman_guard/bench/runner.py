"""Runs the steps of a benchmark, shows their progress, and keeps failures apart from results."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from watchman_guard.bench.flight import IN_FLIGHT, Item, Result, in_order
from watchman_guard.errors import WatchmanError


@dataclass
class Runner:
    sample: int
    """How many attacks, and how many ordinary conversations, each costly experiment uses."""
    seed: int = 0
    concurrency: int = IN_FLIGHT
    failures: list[str] = field(default_factory=list)

    def random(self, *purpose: object) -> Random:
        """Each use has its own stream, so that no result depends on the order in which work finishes."""
        return Random(repr((self.seed, *purpose)))

    async def map(
        self, title: str, items: Sequence[Item], work: Callable[[Item], Coroutine[Any, Any, Result]]
    ) -> list[tuple[Item, Result]]:
        """Each item with its result. One that could not be judged is left out, and so is never counted as a pass."""
        console, done = Console(stderr=True), []
        console.quiet = not console.is_terminal
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True, disable=console.quiet) as progress:
            bar = progress.add_task(title, total=len(items))
            async for item, result in in_order(items, work, self.concurrency):
                progress.advance(bar)
                if isinstance(result, WatchmanError):
                    self.failures.append(f"{getattr(item, 'where', title)}: {result}")
                else:
                    done.append((item, result))
        return done
