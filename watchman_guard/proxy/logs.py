"""One line of JSON for each event. No line holds a prompt, a key or a caller's own id."""

import logging
import os
import time
import traceback
from contextlib import suppress
from typing import Any

import msgspec

from watchman_guard.errors import BadRequest, WatchmanError
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Caller
from watchman_guard.stores.record import hashed


def _to_logger(level: int, line: bytes) -> None:
    logging.getLogger("watchman_guard").log(level, "%s", line.decode())


def _to_stderr(level: int, line: bytes) -> None:
    with suppress(OSError):  # A full disk or a closed pipe should not take the service down.
        os.write(2, line + b"\n")


_sink = _to_logger


def log(event: str, level: int = logging.INFO, **fields: Any) -> None:
    _sink(level, msgspec.json.encode({"time": time.time(), "event": event} | fields))


def log_decision(route: str, stage: str, caller: Caller, decision: Decision, seconds: float) -> None:
    """Ids are given as the hashes that `watchman-guard state list` shows."""
    log(
        "decision",
        logging.WARNING if decision.error else logging.INFO,
        route=route,
        stage=stage,
        **decision.summary(),
        conversation=hashed(caller.conversations[0]) if caller.conversations else None,
        user=caller.user and hashed(caller.user),
        ms=int(seconds * 1e6) / 1000,
        error=decision.error and str(decision.error),
    )


def log_fault(error: BaseException) -> None:
    """Say where an unexpected error came from, but not its message, which may quote a request."""
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log("fault", logging.ERROR, type=type(error).__name__, at=frames[-5:])


def log_error(error: WatchmanError) -> None:
    """The message about a bad request is for its sender alone, as it may name a part of the body."""
    cause = None if isinstance(error, BadRequest) else str(error)
    log("error", logging.WARNING, status=error.status, code=error.code, error=cause)


def log_to_stderr() -> None:
    """For a process of our own. Beside a check by rules alone, the logging module is costly."""
    global _sink
    _sink = _to_stderr
