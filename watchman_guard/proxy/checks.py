"""POST /v1/check: a verdict, for programs that call a model themselves."""

from collections.abc import Mapping

from watchman_guard.dialects import chat
from watchman_guard.dialects.base import Json
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Question
from watchman_guard.proxy.identity import identify

NAME = "check"


def question(headers: Mapping[bytes, bytes], body: Json) -> Question:
    return Question(chat.items(body), chat.read, identify(headers, body, body.get("conversation")))


def verdict(asked: Question, decision: Decision) -> Json:
    return decision.summary() | {"refusal": decision.refusal, "messages": decision.messages}
