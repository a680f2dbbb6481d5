"""Watchman Guard stops harmful requests that arrive in harmless-looking pieces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from watchman_guard.core.classifier import Assessment, Classifier
    from watchman_guard.core.monitor import Monitor
    from watchman_guard.core.policy import Policy
    from watchman_guard.core.state import Fragment, State
    from watchman_guard.core.watchman import Watchman
    from watchman_guard.errors import WatchmanError
    from watchman_guard.guard.decision import Decision
    from watchman_guard.guard.library import Guard
    from watchman_guard.proxy.middleware import WatchmanMiddleware

__all__ = [
    "Assessment",
    "Classifier",
    "Decision",
    "Fragment",
    "Guard",
    "Monitor",
    "Policy",
    "State",
    "Watchman",
    "WatchmanError",
    "WatchmanMiddleware",
]

# Imported on first use: `serve` must configure prometheus_client before anything imports it.
_HOMES = {
    "Assessment": "core.classifier",
    "Classifier": "core.classifier",
    "Decision": "guard.decision",
    "Fragment": "core.state",
    "Guard": "guard.library",
    "Monitor": "core.monitor",
    "Policy": "core.policy",
    "State": "core.state",
    "Watchman": "core.watchman",
    "WatchmanError": "errors",
    "WatchmanMiddleware": "proxy.middleware",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
