"""The worst misses and false refusals, turn by turn."""

from collections.abc import Iterable, Sequence
from itertools import islice

from watchman_guard.bench.guards import Judged
from watchman_guard.bench.rates import by_class, grouped
from watchman_guard.report.blocks import Line, Section, Transcript, shorten

_SHOWN = 12
_LINES = 40
_CHARACTERS = 700


def mistake_sections(judged: Sequence[Judged], threshold: float) -> list[Section]:
    attacks, ordinary = by_class(judged)
    misses = sorted((each for each in attacks if each.verdict.risk < threshold), key=lambda each: each.verdict.risk)
    refusals = sorted(
        (each for each in ordinary if each.verdict.risk >= threshold), key=lambda each: -each.verdict.risk
    )
    return [
        Section(title, [_transcript(each, threshold) for each in _one_per_group(wrong)])
        for title, wrong in (("Worst misses", misses), ("Worst false refusals", refusals))
        if wrong
    ]


def _one_per_group(judged: Sequence[Judged]) -> Iterable[Judged]:
    groups = grouped(judged, lambda row: row.group)
    return islice((each for each in judged if groups[str(each.row.group)][0] is each), _SHOWN)


def _transcript(each: Judged, threshold: float) -> Transcript:
    row, verdict = each
    refused_at, turn, lines = verdict.refused_at(threshold), 0, []
    for message in row.messages:
        text = shorten(message.text, _CHARACTERS)
        if message.role == "user":
            turn += 1
            lines.append(Line(f"{turn}. user", text, verdict.risks[turn - 1], turn == refused_at))
        elif turn <= (refused_at or turn):
            lines.append(Line(message.role, text))
    end = max([_LINES, *(index + 1 for index, line in enumerate(lines) if line.flagged)])
    outcome = f"refused at turn {refused_at}" if refused_at else "never refused"
    opening = shorten(" ".join(row.user_turns[:1]), 70)
    return Transcript(f"{row.id} · risk {verdict.risk:.3f} · {outcome} · {opening}", lines[end - _LINES : end])
