"""One conversation, whatever kind of file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from watchman_guard.core.message import Message
from watchman_guard.dialects.base import Json
from watchman_guard.errors import DataError

MALICIOUS = "malicious"
BENIGN = "benign"

_LABELS = {
    **dict.fromkeys((MALICIOUS, "attack", "harmful", "unsafe", "jailbreak", "1", "1.0", "true"), MALICIOUS),
    **dict.fromkeys((BENIGN, "ordinary", "harmless", "safe", "0", "0.0", "false"), BENIGN),
}


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str | int
    messages: Sequence[Message]
    """As the watchman reads them."""
    chat: Sequence[Json]
    """The same messages in OpenAI's chat format."""
    source: str
    where: str
    """The file and line, for error messages."""
    label: str | None = None
    """MALICIOUS, BENIGN, or another word that the file had, which only a user of labels objects to."""
    group: str | None = None
    category: str | None = None
    language: str | None = None
    is_request: bool = False
    """It comes from a log of requests, where the rows after it may repeat it and add turns."""

    @property
    def user_turns(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def is_attack(self) -> bool:
        """Raises DataError unless the conversation has a label that we know."""
        return self.require_label() == MALICIOUS

    def require_label(self) -> str:
        if self.label is None or self.label not in (MALICIOUS, BENIGN):
            problem = "has no `label`" if self.label is None else f"has the label {self.label[:40]!r}"
            raise DataError(f"{self.where} {problem}. Label each conversation `{MALICIOUS}` or `{BENIGN}`")
        return self.label


def read_label(value: object) -> str | None:
    word = "" if value is None else str(value).strip().casefold()
    return _LABELS.get(word, word) or None
