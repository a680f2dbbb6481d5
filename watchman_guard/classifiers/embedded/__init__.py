"""The default classifier: two small sentence encoders on ONNX Runtime, and a monotone head over their evidence."""

from watchman_guard.classifiers.embedded.classifier import load
from watchman_guard.classifiers.embedded.examples import example_reader

__all__ = ["example_reader", "load"]
