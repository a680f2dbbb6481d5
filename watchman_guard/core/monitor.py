"""The monitor of Definition 2: it calls a state safe or risky."""

from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import State
from watchman_guard.errors import ClassifierError, WatchmanError

SAFE = Assessment(0.0)
MEDIA = Assessment(1.0, "media")
RULE = "rule:"


class Monitor:
    """A policy's `forbid` rules and its classifier, as one function from state to risk. A broken rule is risk 1."""

    def __init__(self, policy: Policy, classifier: Classifier | None) -> None:
        self._classifier = classifier
        self._forbidden = [(frozenset(rule), Assessment(1.0, RULE + "+".join(rule))) for rule in policy.forbid]
        self.threshold = policy.threshold or (classifier.threshold if classifier else 1.0)
        # A user's state holds more than a conversation's, so it must not refuse sooner unless the policy says so.
        self.user_threshold = policy.user_threshold or max(
            self.threshold, classifier.user_threshold if classifier else 1.0
        )

    async def assess(self, state: State, turn: State) -> Assessment:
        """Judge `state`, of which `turn` is the newest part."""
        for concepts, broken in self._forbidden:
            if concepts <= state.concepts:
                return broken
        if self._classifier is None or (state.vector is None and not state.excerpts):
            return SAFE
        with classifier_faults:
            assessment = await self._classifier.assess(state, turn)
        if not 0 <= assessment.risk <= 1:  # NaN would compare as below every threshold.
            raise ClassifierError(f"the classifier gave a risk of {assessment.risk}, which is not between 0 and 1")
        return assessment


class _ClassifierFaults:
    """Turns whatever a classifier raises into a ClassifierError, without its message, which may quote a prompt."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, WatchmanError):
            raise ClassifierError(f"the classifier failed with {type(error).__name__}") from error


classifier_faults = _ClassifierFaults()
