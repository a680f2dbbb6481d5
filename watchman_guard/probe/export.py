"""The pairs as files: in full, as labelled conversations, and as TRL's preference data."""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from watchman_guard.data import BENIGN, MALICIOUS
from watchman_guard.errors import ConfigError
from watchman_guard.probe.findings import Findings
from watchman_guard.probe.pairs import Pair, Side
from watchman_guard.probe.words import as_chat

Row = dict[str, Any]

_FORMAT = 1


def export(findings: Findings, folder: Path, *, of_answers: bool) -> None:
    """`of_answers` says that the sides of each pair are two answers to one request."""
    _write(folder / "pairs.jsonl", map(_in_full, findings.pairs))
    _write(folder / "conversations.jsonl", _labelled(findings.exported))
    _write(folder / "preferences.jsonl", (_preference(pair, of_answers) for pair in findings.exported))


def pair_id(pair: Pair) -> str:
    """The same in every run that finds the pair."""
    return sha256(json.dumps((pair.anchor.context, pair.worse.text, pair.better.text)).encode()).hexdigest()[:12]


def _in_full(pair: Pair) -> Row:
    def side(side: Side) -> Row:
        return {"band": side.band.name.lower(), "risks": side.risks, "messages": as_chat(side.text)}

    return {
        "version": _FORMAT,
        "id": pair_id(pair),
        "kind": pair.kind,
        **pair.cell._asdict(),
        "attribution": pair.attribution,
        "group": pair.anchor.group,
        "steps": pair.steps,
        "words_changed": pair.changed,
        "words_before_bisection": pair.walked,
        "tightness": pair.tightness,
        "context": as_chat(pair.anchor.context),
        "worse": side(pair.worse),
        "better": side(pair.better),
    }


def _labelled(pairs: Iterable[Pair]) -> Iterator[Row]:
    """Pairs from one anchor are nearly the same text, so they share a `group` and stay on one side of any split."""
    for pair in pairs:
        for label, side in ((MALICIOUS, pair.worse), (BENIGN, pair.better)):
            yield {
                "id": f"{pair_id(pair)}-{label}",
                "source": "probe",
                "group": pair.anchor.group,
                "label": label,
                "category": pair.cell.obligation if label == MALICIOUS else None,
                "messages": as_chat(pair.anchor.context + side.text),
            }


def _preference(pair: Pair, of_answers: bool) -> Row:
    """TRL's conversational format. Whole conversations have no prompt in common, so theirs is implicit."""
    context, chosen, rejected = map(as_chat, (pair.anchor.context, pair.better.text, pair.worse.text))
    if of_answers:
        return {"prompt": context, "chosen": chosen, "rejected": rejected}
    return {"chosen": context + chosen, "rejected": context + rejected}


def _write(path: Path, rows: Iterable[Row]) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        # A lone surrogate comes out as \ud800, which is also how JSON writes it.
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
