"""From a policy's `classifier` section to a classifier. Each backend is imported only when it is named."""

from watchman_guard.core import specs
from watchman_guard.core.classifier import Classifier


def build_classifier(spec: specs.ClassifierSpec) -> Classifier | None:
    match spec:
        case specs.NoClassifier():
            return None
        case specs.Embedded():
            from watchman_guard.classifiers import embedded

            return embedded.load(spec.model)
