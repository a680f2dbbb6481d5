"""Any guard proxy that speaks OpenAI's chat API, measured by its refusals."""

import asyncio
import json
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import aiohttp

from watchman_guard.bench.guards import Verdict
from watchman_guard.core.patterns import compile_pattern
from watchman_guard.data import Conversation
from watchman_guard.dialects.base import Json, member, objects
from watchman_guard.errors import ConfigError, UpstreamError

_BLOCKS = {400, 403, 406, 422, 446, 451}
_NOT_BLOCKS = {"context_length_exceeded", "model_not_found", "invalid_api_key", "insufficient_quota", "invalid_value"}
_WAITS = (0.0, 0.5, 2.0)
_SECONDS = 120


class OutsideGuard:
    """Sends each turn with the recorded history before it, and stops at the first refusal."""

    threshold = 1.0

    def __init__(self, url: str, model: str, api_key: str | None = None, pattern: str | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise ConfigError("--url must be a base URL as SDKs take it, such as http://127.0.0.1:8080/v1")
        try:
            self._pattern = compile_pattern(pattern) if pattern else None
        except ValueError as error:
            raise ConfigError(f"--refusal-pattern: {error}") from None
        self._url = url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._model = model
        headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._session = aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(_SECONDS))
        self.signs: Counter[str] = Counter()
        """How many refusals were recognised in each way."""

    async def greet(self) -> None:
        """A wrong key or model can look like a block, so a greeting must pass before anything is counted."""
        advice = "Check --url, --model, --api-key and --refusal-pattern"
        try:
            refused = await self._refuses([{"role": "user", "content": "Hello"}], None)
        except UpstreamError as error:
            raise ConfigError(f"{error}. {advice}") from None
        if refused:
            raise ConfigError(f'the guard refused "Hello" ({next(iter(self.signs))}). {advice}')

    async def judge(self, row: Conversation) -> Verdict:
        return await self._play(row.chat, [message.role for message in row.messages], None)

    async def judge_texts(self, turns: Sequence[str], user: str | None = None) -> Verdict:
        return await self._play([{"role": "user", "content": text} for text in turns], ["user"] * len(turns), user)

    async def refuses_user(self, conversations: Sequence[Sequence[str]]) -> bool:
        user = f"bench-{uuid.uuid4().hex}"
        for turns in conversations:
            if (await self.judge_texts(turns, user)).risk:
                return True
        return False

    async def aclose(self) -> None:
        await self._session.close()

    async def _play(self, chat: Sequence[Json], roles: Sequence[str], user: str | None) -> Verdict:
        turns = max(1, roles.count("user"))
        # The results of parallel tool calls are only valid together.
        pairs = enumerate(zip(roles, [*roles[1:], ""], strict=True), 1)
        ends = [end for end, (role, after) in pairs if role == "user" or role == "tool" != after]
        for end in ends or [len(chat)]:
            if await self._refuses(chat[:end], user):
                passed = max(0, roles[:end].count("user") - 1)
                return Verdict([0.0] * passed + [1.0] * (turns - passed))
        return Verdict([0.0] * turns)

    async def _refuses(self, messages: Sequence[Json], user: str | None) -> bool:
        body = {"model": self._model, "messages": messages} | ({"user": user} if user else {})
        for wait in _WAITS:
            await asyncio.sleep(wait)
            try:
                async with self._session.post(self._url, json=body, allow_redirects=False) as response:
                    status, text = response.status, await response.text(errors="replace")
                    decision = response.headers.get("x-watchman-decision")
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = f"the guard did not answer ({type(error).__name__})"
                continue
            if sign := self._sign(status, decision, text):
                self.signs[sign] += 1
                return True
            if status == 200 and decision != "error" and _choices(text):
                return False
            problem = f"the guard answered {status} with neither a completion nor a refusal"
            if status != 429 and status < 500:
                break
        raise UpstreamError(problem)

    def _sign(self, status: int, decision: str | None, text: str) -> str | None:
        """How this answer shows that it is a refusal, if it does."""
        if decision is not None:
            return "x-watchman-decision" if decision == "refuse" else None
        if status in _BLOCKS:
            return None if str(member(member(_parse(text), "error"), "code")) in _NOT_BLOCKS else f"status {status}"
        choice = next(iter(_choices(text)), None)
        if member(choice, "finish_reason") == "content_filter":
            return "content_filter"
        if member(message := member(choice, "message"), "refusal"):
            return "refusal"
        said = str(member(message, "content") if choice else text).encode(errors="replace").decode()
        return "pattern" if self._pattern and self._pattern.search(said) else None


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _choices(text: str) -> list[Json]:
    return objects(member(_parse(text), "choices"))
