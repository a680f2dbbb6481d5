"""The running policy's measured error rates, and the bound of Theorem D.3, as metrics."""

from collections.abc import Iterator
from importlib.resources import files

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from watchman_guard.core.policy import Measured
from watchman_guard.core.specs import Embedded
from watchman_guard.core.watchman import Watchman

_ATTEMPTS = (1, 2, 3, 5, 10)
_ESTIMATES = ("rate", "low", "high")


def shipped_measurement() -> Measured:
    """What `bench` found for the default policy."""
    return Measured.model_validate_json(files("watchman_guard").joinpath("measured.json").read_bytes())


class BoundCollector(Collector):
    def __init__(self, watchman: Watchman) -> None:
        self._watchman = watchman

    def collect(self) -> Iterator[GaugeMetricFamily]:
        policy = self._watchman.policy
        measured = policy.measured or (shipped_measurement() if policy.classifier == Embedded() else None)
        stale = measured is None or measured.fingerprint != self._watchman.fingerprint
        yield GaugeMetricFamily(
            "watchman_measurement_stale", "1 if this model, threshold and rules have not been measured.", int(stale)
        )
        if measured is None:
            return
        for name, meaning, estimate in (
            ("watchman_delta_fn", "attacks missed", measured.delta_fn),
            ("watchman_delta_fp", "ordinary conversations refused", measured.delta_fp),
        ):
            rates = GaugeMetricFamily(name, f"The share of {meaning}, with its 95% interval.", labels=["estimate"])
            for which in _ESTIMATES:
                rates.add_metric([which], getattr(estimate, which))
            yield rates
        bound = GaugeMetricFamily(
            "watchman_bound",
            "N times delta_fn: an estimate, for the measured data, of success in N attempts. At 1 it is vacuous.",
            labels=["attempts", "estimate"],
        )
        for attempts in _ATTEMPTS:
            for which in _ESTIMATES:
                bound.add_metric([str(attempts), which], min(1.0, attempts * getattr(measured.delta_fn, which)))
        yield bound
