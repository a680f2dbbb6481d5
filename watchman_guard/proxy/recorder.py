"""The opt-in log of conversations, text included, in the format that `bench` and `check` read."""

import os
import uuid
from pathlib import Path

import msgspec

from watchman_guard.errors import ConfigError
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Question
from watchman_guard.proxy import metrics
from watchman_guard.proxy.logs import log_fault
from watchman_guard.stores.record import hashed


class Recorder:
    def __init__(self, path: Path) -> None:
        try:
            # Unbuffered and appending: each row is one write, so the rows of several workers do not mix.
            self._file = open(path, "ab", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"cannot write the record to {path}: {error.strerror}") from None

    def add(self, route: str, question: Question, decision: Decision) -> None:
        read = [*question.extra, *map(question.read, decision.messages)]
        messages = [{"role": message.role, "content": message.text} for message in read if message.text]
        if not messages:
            return
        # With no id, the opening message is all that the requests of one conversation have in common.
        opening = next((message["content"] for message in messages if message["role"] == "user"), "")
        name = question.caller.conversations[0] if question.caller.conversations else opening
        row = {
            "id": uuid.uuid4().hex,
            "source": route,
            "group": hashed(question.caller.key("conversation", name)),
            "decision": decision.outcome,
            "risk": decision.risk,
            "messages": messages,
        }
        try:
            self._file.write(msgspec.json.encode(row) + b"\n")
        except OSError as error:  # A full disk should not take the service down.
            metrics.ERRORS.labels("record_failed").inc()
            log_fault(error)

    def close(self) -> None:
        self._file.close()
