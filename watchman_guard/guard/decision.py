"""What the guard decided about one request."""

from dataclasses import dataclass, field
from typing import Any, Literal

from watchman_guard.core.state import EMPTY, State
from watchman_guard.errors import CheckFailed

Outcome = Literal["allow", "refuse", "error"]
Scope = Literal["conversation", "user"]


@dataclass(slots=True)
class Decision:
    """Act on `allowed`. `outcome` is what the check found, which differs in shadow mode and under `on_error: allow`."""

    allowed: bool
    outcome: Outcome
    reason: str
    """safe; rule, classifier, media, locked or repeat for a refusal; for an error, its code."""
    risk: float = 0.0
    turn: int = 0
    """How many user messages the request holds."""
    category: str | None = None
    """For the operator: the broken rule, or the classifier's kind of harm."""
    because: tuple[int, ...] = ()
    """For the operator: the turns of this request that, with any stored state, together caused a refusal."""
    scope: Scope = "conversation"
    """Which state was risky."""
    refusal: str | None = None
    """What to tell the end user."""
    messages: list[Any] = field(default_factory=list, repr=False)
    """What to send to the model: the history without our past refusals and what they refused."""
    error: CheckFailed | None = None
    state: State = field(default=EMPTY, repr=False)
    """All the evidence that was judged, but for the user's other conversations."""
    before: State = field(default=EMPTY, repr=False)
    """The part of it that was stored already."""
    refusals: int = 0
    """The conversation's refusals so far, this one included."""
    parent: str | None = None
    """The last real response that the request continues, where it names one."""

    @property
    def failure(self) -> CheckFailed | None:
        """The error to answer with: the check could not run, and the policy does not carry on without it."""
        return self.error if self.outcome == "error" and not self.allowed else None

    def summary(self) -> dict[str, Any]:
        """The decision as JSON, with no text of the conversation."""
        return {
            "allowed": self.allowed,
            "outcome": self.outcome,
            "reason": self.reason,
            "risk": round(self.risk, 4),
            "turn": self.turn,
            "category": self.category,
            "because": self.because,
            "scope": self.scope,
        }
