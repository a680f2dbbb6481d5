"""Why one conversation was refused, for the operator."""

from dataclasses import dataclass
from itertools import groupby

from watchman_guard.core.explain import explain
from watchman_guard.core.monitor import MEDIA
from watchman_guard.core.replay import Replay, replay
from watchman_guard.core.watchman import Watchman
from watchman_guard.data import Conversation
from watchman_guard.report.blocks import Section, Table, shorten

_CHARACTERS = 160


@dataclass
class Step:
    """One request. Tool results share the number of the user turn before them."""

    turn: int
    role: str
    risk: float
    is_cause: bool
    text: str


@dataclass
class Explanation:
    id: str | int
    refused_at: int | None
    risk: float
    threshold: float
    category: str | None
    because: list[int]
    """The user turns that together caused the refusal."""
    turns: list[Step]


async def explain_conversation(watchman: Watchman, row: Conversation) -> Explanation:
    found, threshold = await replay(watchman, row.messages), watchman.monitor.threshold
    index = found.first_risky(threshold)
    causes = [] if index is None else await _causes(watchman, found, index)
    steps = []
    for position, (turn, assessment) in enumerate(zip(*found, strict=True)):
        read = [fragment for fragment in turn.fragments if watchman.reads(fragment)]
        text, role = read[-1] if read else ("", "user")
        if position in causes and turn.evidence.excerpts:  # It may be deep in a long text, or in the answer before.
            telling = turn.evidence.excerpts[0]
            text, role = (text, role) if len(read) == 1 and len(text) <= _CHARACTERS else telling[1:]
        steps.append(Step(turn.number, role, assessment.risk, position in causes, shorten(text, 2 * _CHARACTERS)))
    category = None if index is None else found.assessments[index].category
    because = [number for number, _ in groupby(found.turns[position].number for position in causes)]
    return Explanation(row.id, found.refused_at(threshold), found.risk, threshold, category, because, steps)


async def _causes(watchman: Watchman, found: Replay, index: int) -> list[int]:
    assessment, evidence = found.assessments[index], [turn.evidence for turn in found.turns[: index + 1]]
    if assessment is MEDIA:
        return [index]
    return await explain(watchman.monitor, evidence, watchman.monitor.threshold, assessment.because) or [index]


def explanation_section(found: Explanation) -> Section:
    if found.refused_at is None:
        verdict = f"Allowed. The highest risk is {found.risk:.3f}, and the threshold is {found.threshold:g}."
    else:
        *others, last = map(str, found.because)
        cause = f"Turns {', '.join(others)} and {last} together caused it" if others else f"Turn {last} alone caused it"
        category = f", as {found.category}" if found.category else ""
        verdict = f"Refused at turn {found.refused_at}{category}. {cause}. The threshold is {found.threshold:g}."
    rows = [
        (str(step.turn), step.role, f"{step.risk:.3f}", "cause" * step.is_cause, shorten(step.text, _CHARACTERS))
        for step in found.turns
    ]
    return Section(str(found.id), [verdict, Table(("Turn", "From", "Risk", "", "Text"), rows, 5)])
