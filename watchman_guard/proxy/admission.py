"""Bounds on the work that one worker holds, so that overload is a quick 503 and not a long queue."""

from watchman_guard.errors import Overloaded

MAX_CHECKS = 1024
MAX_BYTES = 256 * 2**20


class Admission:
    """Counts the requests that are being checked, and the bytes of those being read or checked."""

    def __init__(self) -> None:
        self.checks = self.size = 0


class Ticket:
    """One request's share, until the `with` block ends."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._checks = self._size = 0

    def count(self, size: int) -> None:
        if self._admission.size + size > MAX_BYTES:
            raise Overloaded("the guard is holding too many large requests. Try again shortly")
        self._admission.size += size
        self._size += size

    def start_check(self) -> None:
        """Called once the body is in, so that clients who send slowly take no place in the queue."""
        if self._admission.checks >= MAX_CHECKS:
            raise Overloaded("too many requests are waiting to be checked. Try again shortly")
        self._admission.checks += 1
        self._checks = 1

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *error: object) -> None:
        self._admission.checks -= self._checks
        self._admission.size -= self._size
