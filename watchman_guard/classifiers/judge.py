"""The small protocol for a guard that reads text and keeps nothing. `memory.Remembering` makes it a `Classifier`."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from watchman_guard.core.classifier import Assessment
from watchman_guard.core.state import Fragment


@runtime_checkable
class Judge(Protocol):
    """A judge may also have `usage() -> Usage`, and `policy: str`, whose words make a text worth remembering."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever the verdicts would. It is stored and logged, so it holds no key."""

    async def judge(self, fragments: Sequence[Fragment]) -> Assessment:
        """The risk of `fragments` taken together. The newest come last; otherwise their order means nothing.

        Many calls run at once. Where the judge cannot give an answer it raises.
        """

    async def aclose(self) -> None:
        """Release threads and connections."""
