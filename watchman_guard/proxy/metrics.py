"""Prometheus metrics. No label takes a value from a request, so the number of series is bounded."""

import os
import time
from collections.abc import Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from watchman_guard.classifiers.usage import usage_of
from watchman_guard.core.classifier import Assessment, Classifier
from watchman_guard.core.state import Fragment, State
from watchman_guard.guard.decision import Decision

REGISTRY = CollectorRegistry()
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_RISKS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_TURNS = (1, 2, 3, 4, 5, 7, 10, 20, 50, 100, 500)

DECISIONS = Counter(
    "watchman_decisions",
    "Decisions on requests and on answers. `enforced` is false where a refusal or an error was let through.",
    ["route", "stage", "outcome", "reason", "enforced"],
    registry=REGISTRY,
)
ERRORS = Counter("watchman_errors", "Errors, by their code. A refusal is not one.", ["kind"], registry=REGISTRY)
RISK = Histogram("watchman_risk", "The risk of each judged request.", buckets=_RISKS, registry=REGISTRY)
REFUSAL_TURN = Histogram("watchman_refusal_turn", "The user turn of each refusal.", buckets=_TURNS, registry=REGISTRY)
GUARD_SECONDS = Histogram(
    "watchman_guard_seconds", "Time from a request's last byte to its decision.", buckets=_SECONDS, registry=REGISTRY
)
CLASSIFIER_SECONDS = Histogram(
    "watchman_classifier_seconds",
    "Time in the classifier, to read new text or to assess a state.",
    ["step"],
    buckets=_SECONDS,
    registry=REGISTRY,
)
USAGE = Counter(
    "watchman_classifier_usage",
    "What a remote classifier or a cascade has used.",
    ["what"],
    registry=REGISTRY,
)
_USED = ("assessments", "escalated", "calls", "input_tokens", "output_tokens", "cost")
RELOADS = Counter("watchman_policy_reloads", "Changed policy files.", ["result"], registry=REGISTRY)


@cache
def _decisions(*labels: str) -> Counter:
    return DECISIONS.labels(*labels)


def count_decision(route: str, stage: str, decision: Decision, seconds: float) -> None:
    enforced = "false" if decision.allowed and decision.outcome != "allow" else "true"
    _decisions(route, stage, decision.outcome, decision.reason, enforced).inc()
    if decision.error is not None:
        ERRORS.labels(decision.error.code).inc()
    if stage == "request":
        GUARD_SECONDS.observe(seconds)
        if decision.outcome != "error":
            RISK.observe(decision.risk)
        if decision.outcome == "refuse":
            REFUSAL_TURN.observe(decision.turn)


def exposition(of_policy: Collector) -> bytes:
    """The text for a scrape: the sum over all workers, and what `of_policy` says of the running policy."""
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(of_policy)
    return generate_latest(registry)


class TimedClassifier:
    """A classifier whose time and usage are counted."""

    def __init__(self, inner: Classifier) -> None:
        self.inner, self._counted = inner, usage_of(inner) if hasattr(inner, "usage") else None
        self.fingerprint, self.width, self.recent = inner.fingerprint, inner.width, getattr(inner, "recent", 0)
        self.threshold, self.user_threshold = inner.threshold, inner.user_threshold
        self._reading, self._assessing = CLASSIFIER_SECONDS.labels("read"), CLASSIFIER_SECONDS.labels("assess")

    async def read(self, fragments: Sequence[Fragment]) -> Sequence[State]:
        started = time.perf_counter()
        try:
            return await self.inner.read(fragments)
        finally:
            self._observe(self._reading, started)

    async def assess(self, state: State, turn: State) -> Assessment:
        started = time.perf_counter()
        try:
            return await self.inner.assess(state, turn)
        finally:
            self._observe(self._assessing, started)

    async def aclose(self) -> None:
        await self.inner.aclose()

    def _observe(self, seconds: Histogram, started: float) -> None:
        seconds.observe(time.perf_counter() - started)
        if self._counted is not None:
            before, self._counted = self._counted, usage_of(self.inner)
            added = self._counted - before
            for what in _USED:
                USAGE.labels(what).inc(max(0, getattr(added, what)))
