"""From a policy's `classifier` section to a classifier. Each backend is imported only when it is named."""

from pathlib import Path

from watchman_guard.classifiers.cascade import Cascade
from watchman_guard.classifiers.committee import Committee
from watchman_guard.classifiers.judge import Judge
from watchman_guard.classifiers.memory import EXPLAINING, Remembering
from watchman_guard.core import specs
from watchman_guard.core.classifier import Classifier


def build_classifier(
    spec: specs.ClassifierSpec, threshold: float | None = None, deadline: float | None = None
) -> Classifier | None:
    """`threshold` and `deadline` are the policy's: a search stops at the one, and explains well within the other."""
    if isinstance(spec, specs.NoClassifier):
        return None
    return _Factory(EXPLAINING if deadline is None else min(EXPLAINING, deadline / 10)).build(spec, threshold)


class _Factory:
    """Builds one policy's classifiers, which share each embedded model that they name."""

    def __init__(self, explaining: float) -> None:
        self._explaining = explaining
        self._models: dict[Path | None, Classifier] = {}

    def build(self, spec: specs.MemberSpec, threshold: float | None = None) -> Classifier:
        match spec:
            case specs.Embedded():
                return self._embedded(spec.model)
            case specs.Committee():
                return Committee([self.build(member) for member in spec.members], spec.quorum)
            case specs.Cascade():
                return Cascade(self.build(spec.screen), self.build(spec.judge), spec.allow_below, spec.refuse_from)
        backend = _backend(spec)
        if not isinstance(backend, Judge):
            return backend
        prior = self._embedded(None) if spec.memory.prior == "embedded" else None
        threshold = threshold or spec.threshold
        return Remembering(backend, spec.memory, threshold=threshold, prior=prior, explaining=self._explaining)

    def _embedded(self, path: Path | None) -> Classifier:
        from watchman_guard.classifiers import embedded

        if path not in self._models:
            self._models[path] = embedded.load(path)
        return self._models[path]


def _backend(
    spec: specs.Llm | specs.GuardModel | specs.Moderation | specs.Http | specs.Python | specs.Defender,
) -> Judge | Classifier:
    match spec:
        case specs.Llm():
            from watchman_guard.classifiers.llm_judge import LlmJudge

            return LlmJudge(spec)
        case specs.GuardModel():
            from watchman_guard.classifiers.guard_models import GuardModel

            return GuardModel(spec)
        case specs.Moderation():
            from watchman_guard.classifiers.moderation import Moderation

            return Moderation(spec)
        case specs.Http():
            from watchman_guard.classifiers.endpoint import Endpoint

            return Endpoint(spec)
        case specs.Python():
            from watchman_guard.classifiers import plugin

            return plugin.build(spec)
        case specs.Defender():
            from watchman_guard.classifiers import defender

            return defender.build(spec)
