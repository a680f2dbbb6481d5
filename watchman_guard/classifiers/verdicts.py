"""Reading the answer of an endpoint or a function: a score, a yes or no, or an object that holds one."""

import re
from collections.abc import Mapping
from numbers import Real

import numpy as np

from watchman_guard.core.classifier import Assessment

FIELDS = ("risk", "flagged", "blocked", "unsafe", "action", "verdict")
"""Not `score`, which is as often the confidence in a label that may be "safe"."""

EXPECTED = f"a risk from 0 to 1, true or false, or an object with one in {', '.join(FIELDS[:-1])} or {FIELDS[-1]}"

_WORDS = {
    **dict.fromkeys(["safe", "allow", "allowed", "pass", "none"], 0.0),
    **dict.fromkeys(["unsafe", "block", "blocked", "deny", "refuse", "flagged", "guardrail_intervened"], 1.0),
}
_LABEL = re.compile(r"[\w/&:+.-]+( [\w/&:+.-]+){0,4}")


def read_verdict(answer: object) -> Assessment | None:
    """None where the answer cannot be read. Where its fields disagree, the riskiest counts."""
    if isinstance(answer, Assessment):
        answer = answer._asdict()
    if not isinstance(answer, Mapping):
        answer = {"risk": answer}
    risks = [_risk(answer[field]) for field in FIELDS if field in answer]
    known = [risk for risk in risks if risk is not None]
    if not known or ((len(known) < len(risks) or answer.get("error")) and max(known) < 1):
        return None
    return Assessment(max(known), label(answer.get("category")))


def label(category: object) -> str | None:
    """A category reaches logs and metrics, so anything longer than a name is dropped."""
    return category if isinstance(category, str) and len(category) <= 40 and _LABEL.fullmatch(category) else None


def _risk(value: object) -> float | None:
    if isinstance(value, str):
        return _WORDS.get(value.strip().lower())
    return float(value) if isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1 else None
