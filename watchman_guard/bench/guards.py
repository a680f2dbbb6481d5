"""What the benchmark asks of a guard, and a policy's answers, which come from the code that the proxy runs."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from watchman_guard.core.message import Message
from watchman_guard.core.replay import Replay, replay
from watchman_guard.core.state import EMPTY, Fragment
from watchman_guard.core.watchman import Watchman
from watchman_guard.data import Conversation


class Verdict(NamedTuple):
    risks: Sequence[float]
    """The risk of the history at each user turn."""
    replay: Replay = Replay((), ())
    """Empty for a guard that is seen from outside."""

    @property
    def risk(self) -> float:
        return max(self.risks)

    def refused_at(self, threshold: float) -> int | None:
        return next((turn for turn, risk in enumerate(self.risks, 1) if risk >= threshold), None)


class Judged(NamedTuple):
    row: Conversation
    verdict: Verdict


class Guard(Protocol):
    @property
    def threshold(self) -> float: ...

    async def judge(self, row: Conversation) -> Verdict: ...

    async def judge_texts(self, turns: Sequence[str]) -> Verdict:
        """Judge a conversation that has only these user turns."""

    async def refuses_user(self, conversations: Sequence[Sequence[str]]) -> bool:
        """Whether a new user who holds these conversations, one after another, is ever refused."""


class UserVerdict(NamedTuple):
    in_a_conversation: bool
    across_conversations: bool


class PolicyGuard:
    def __init__(self, watchman: Watchman) -> None:
        self.watchman = watchman

    @property
    def threshold(self) -> float:
        return self.watchman.monitor.threshold

    async def judge(self, row: Conversation) -> Verdict:
        return await self._judge(row.messages)

    async def judge_texts(self, turns: Sequence[str]) -> Verdict:
        return await self._judge([Message("user", (Fragment(text),)) for text in turns])

    async def refuses_user(self, conversations: Sequence[Sequence[str]]) -> bool:
        return any(await self.judge_user([(await self.judge_texts(turns)).replay for turns in conversations]))

    async def judge_user(self, conversations: Iterable[Replay]) -> UserVerdict:
        """As in the proxy, refused text never enters the user's state. The user then leaves that conversation."""
        monitor, state, alone, across = self.watchman.monitor, EMPTY, False, False
        for conversation in conversations:
            refused = conversation.first_risky(monitor.threshold)
            alone |= refused is not None
            for turn in conversation.turns[:refused]:
                if self.watchman.policy.per_user and not across and state is not EMPTY:
                    across = (await monitor.assess(state | turn.evidence, turn.evidence)).risk >= monitor.user_threshold
                state |= turn.evidence
        return UserVerdict(alone, across)

    async def _judge(self, messages: Sequence[Message]) -> Verdict:
        found = await replay(self.watchman, messages)
        by_turn = groupby(zip(found.turns, found.assessments, strict=True), lambda pair: pair[0].number)
        return Verdict([max(assessment.risk for _, assessment in pairs) for _, pairs in by_turn], found)
