"""The guard as a library, for programs that call a model themselves."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from os import PathLike
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.policy import Policy
from watchman_guard.dialects import chat
from watchman_guard.errors import BadRequest
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Caller, Question, real_id
from watchman_guard.guard.warden import Warden
from watchman_guard.stores.open import open_store

T = TypeVar("T")
Messages = str | Sequence[Any]


class Guard:
    """Checks conversations against a policy: a file, a `Policy`, or the default one.

    States are kept in memory unless `store` names another place. One guard serves any number of threads and event
    loops, because its work runs on a loop of its own.
    """

    def __init__(self, policy: Policy | str | PathLike[str] | None = None, *, store: str = "memory://") -> None:
        self.policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        watchman = build_watchman(self.policy)
        self._store = open_store(store)
        self._warden = Warden(watchman, self._store)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="watchman-guard", daemon=True)
        self._thread.start()

    def check(
        self, messages: Messages, *, conversation: str | None = None, user: str | None = None, tenant: str = ""
    ) -> Decision:
        """Judge one user message, or a history in OpenAI's chat format, and remember it if it is allowed.

        Ids join it to earlier checks with the same `tenant`. Raises BadRequest for messages that cannot be read.
        """
        return self._submit(self._judge(messages, conversation, user, tenant)).result()

    async def acheck(
        self, messages: Messages, *, conversation: str | None = None, user: str | None = None, tenant: str = ""
    ) -> Decision:
        """`check`, without blocking the caller's event loop."""
        return await asyncio.wrap_future(self._submit(self._judge(messages, conversation, user, tenant)))

    def close(self) -> None:
        if not self._loop.is_closed():
            self._submit(self._close()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def _close(self) -> None:
        await self._warden.watchman.aclose()
        await self._store.aclose()
        left = asyncio.all_tasks() - {asyncio.current_task()}  # Libraries leave some, such as litellm's logger.
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _judge(self, messages: Messages, conversation: str | None, user: str | None, tenant: str) -> Decision:
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not isinstance(messages, Sequence):
            raise BadRequest("`messages` must be a string or a list of messages")
        items = [item.model_dump(exclude_none=True) if isinstance(item, BaseModel) else item for item in messages]
        caller = Caller(tenant, tuple(filter(None, [real_id(conversation)])), real_id(user))
        try:
            return await self._warden.judge(Question(chat.items({chat.HISTORY: items}), chat.read, caller))
        except (TypeError, UnicodeEncodeError) as error:
            raise BadRequest(f"the messages cannot be written as JSON ({type(error).__name__})") from error
