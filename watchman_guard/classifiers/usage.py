"""What a classifier has spent. Having a `usage()` method is optional: read it with `usage_of`."""

from dataclasses import astuple, dataclass
from operator import add


@dataclass(frozen=True, slots=True)
class Usage:
    """Totals since the classifier was built. Subtract an earlier reading for the usage of one run."""

    assessments: int = 0
    """States judged: one a turn, and a second where the turn also has a user's state."""
    escalated: int = 0
    """The assessments that a cascade passed to its judge."""
    calls: int = 0
    """Attempts to reach a model or a service, failed ones too."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    """In the currency of the policy's `price`, or in US dollars where litellm knows the model."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(*(-count for count in astuple(other)))

    @property
    def share_escalated(self) -> float:
        return self.escalated / max(self.assessments, 1)

    @property
    def cost_per_thousand(self) -> float:
        """The cost of a thousand assessments."""
        return 1000 * self.cost / max(self.assessments, 1)


def usage_of(classifier: object) -> Usage:
    """Zeros for a classifier that keeps no count, such as the embedded one."""
    usage: Usage = getattr(classifier, "usage", Usage)()
    return usage
