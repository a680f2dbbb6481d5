"""From a policy to a running watchman."""

from collections.abc import Callable

from watchman_guard.classifiers.factory import build_classifier
from watchman_guard.core.classifier import Classifier, Reader
from watchman_guard.core.policy import Policy
from watchman_guard.core.watchman import Watchman


def build_watchman(policy: Policy, wrap: Callable[[Classifier], Classifier] = lambda same: same) -> Watchman:
    """Load the models that `policy` names. `wrap` can put something, such as a timer, around its classifier."""
    classifier = build_classifier(policy.classifier, policy.threshold, policy.deadline)
    return Watchman(policy, classifier and wrap(classifier), _example_reader(policy))


def _example_reader(policy: Policy) -> Reader | None:
    examples = {name: concept.examples for name, concept in policy.concepts.items() if concept.examples}
    if not examples:
        return None
    from watchman_guard.classifiers import embedded

    return embedded.example_reader(examples, {name: policy.concepts[name].similarity for name in examples})
