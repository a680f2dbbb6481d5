"""Keep a bounded number of conversations in flight, and hand their results on in order."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from watchman_guard.errors import CheckFailed, TooLarge, UpstreamError, WatchmanError

IN_FLIGHT = 32
GIVE_UP_AFTER = 20
"""This many failures in a row mean that the guard is down, not that a conversation is odd."""

Item = TypeVar("Item")
Result = TypeVar("Result")


async def in_order(
    items: Iterable[Item],
    work: Callable[[Item], Coroutine[Any, Any, Result]],
    limit: int = IN_FLIGHT,
    *,
    may_block: bool = False,
) -> AsyncGenerator[tuple[Item, Result | WatchmanError]]:
    """Each item with its result, or with the error that kept it from being judged.

    If `items` raises, the results before that are handed on first. `may_block` is for items that come down a pipe.
    """
    started: asyncio.Queue[tuple[Item, asyncio.Task[Result | WatchmanError]] | None] = asyncio.Queue()
    room = asyncio.Semaphore(limit)

    async def start() -> None:
        source = ((item,) for item in items)
        try:
            while taken := (await asyncio.to_thread(next, source, None) if may_block else next(source, None)):
                await room.acquire()
                started.put_nowait((taken[0], asyncio.create_task(_attempt(work, taken[0]))))
        finally:
            started.put_nowait(None)

    starter, failures = asyncio.create_task(start()), 0
    try:
        while entry := await started.get():
            result = await entry[1]
            room.release()
            failures = failures + 1 if isinstance(result, WatchmanError) else 0
            if failures == GIVE_UP_AFTER:
                raise CheckFailed(f"gave up after {failures} checks in a row failed. The last: {result}")
            yield entry[0], result
        await starter
    finally:
        left = [entry[1] for _ in range(started.qsize()) if (entry := started.get_nowait())]
        for task in (starter, *left):
            task.cancel()
        await asyncio.gather(starter, *left, return_exceptions=True)


async def _attempt(work: Callable[[Item], Coroutine[Any, Any, Result]], item: Item) -> Result | WatchmanError:
    try:
        return await work(item)
    except (CheckFailed, TooLarge, UpstreamError) as error:
        return error
