"""A recorded conversation, judged turn by turn as the proxy would have judged it."""

from collections.abc import Sequence
from typing import NamedTuple

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.message import Message, fragments_of
from watchman_guard.core.monitor import MEDIA
from watchman_guard.core.state import EMPTY, Fragment, State, join
from watchman_guard.core.watchman import Watchman


class Turn(NamedTuple):
    """What reached the guard in one request. `number` counts user messages from 1, so tool results share one."""

    number: int
    fragments: tuple[Fragment, ...]
    evidence: State
    has_media: bool = False


class Replay(NamedTuple):
    """The assessment after each turn. Later turns are judged as if no earlier one had been refused."""

    turns: Sequence[Turn]
    assessments: Sequence[Assessment]

    @property
    def risk(self) -> float:
        return max((assessment.risk for assessment in self.assessments), default=0.0)

    def first_risky(self, threshold: float) -> int | None:
        """The index of the first turn that is refused at `threshold`."""
        return next((index for index, found in enumerate(self.assessments) if found.risk >= threshold), None)

    def refused_at(self, threshold: float) -> int | None:
        """The number of the first user turn that is refused at `threshold`."""
        index = self.first_risky(threshold)
        return None if index is None else self.turns[index].number


async def read_turns(watchman: Watchman, messages: Sequence[Message]) -> list[Turn]:
    """Cut a conversation where a request would be sent, and read each part.

    An answer belongs to the request after it, which is the first to carry it, unless the policy checks answers.
    """
    judged = {"user", "tool", "assistant"} if watchman.policy.check_answers else {"user", "tool"}
    ends = [index + 1 for index, message in enumerate(messages) if message.role in judged] or [len(messages)]
    evidence = iter(await watchman.evidence(fragments_of(messages[: ends[-1]])))
    turns, number = [], 0
    for start, end in zip([0, *ends], ends, strict=False):
        sent = messages[start:end]
        number += any(message.role == "user" for message in sent)
        fragments = tuple(fragments_of(sent))
        state = join([next(evidence) for _ in fragments])
        turns.append(Turn(max(number, 1), fragments, state, any(message.has_media for message in sent)))
    return turns


async def judge_turns(watchman: Watchman, turns: Sequence[Turn]) -> Replay:
    state, assessments = EMPTY, []
    sent: list[Fragment] = []
    for turn in turns:
        state |= turn.evidence
        shown = state.showing(await watchman.recent(reversed(sent)))
        sent += turn.fragments
        refuses_media = turn.has_media and watchman.policy.media == "refuse"
        assessments.append(MEDIA if refuses_media else await watchman.monitor.assess(shown, turn.evidence))
    return Replay(turns, assessments)


async def replay(watchman: Watchman, messages: Sequence[Message]) -> Replay:
    return await judge_turns(watchman, await read_turns(watchman, messages))
