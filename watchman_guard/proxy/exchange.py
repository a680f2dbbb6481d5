"""One request on a guarded route, and the answers that the guard itself gives to it."""

import time
from collections.abc import Mapping, Sequence
from functools import cache

from starlette.types import Send

from watchman_guard.core.message import Message
from watchman_guard.dialects import responses
from watchman_guard.dialects.base import Dialect, Json, new_identifier, reject_case_twins
from watchman_guard.dialects.content import read_content
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Question, real_id
from watchman_guard.proxy.asgi import DECISION, EVENT_STREAM, Headers, send_bytes, send_json
from watchman_guard.proxy.identity import identify
from watchman_guard.proxy.service import Service


@cache
def _fields_read(dialect: Dialect) -> set[str]:
    others = ("stream", "store", "conversation", "prompt_embeds", responses.PREVIOUS)
    return {dialect.HISTORY, *dialect.USER_FIELDS, *dialect.SYSTEM_FIELDS, *others}


def question_of(service: Service, dialect: Dialect, headers: Mapping[bytes, bytes], body: Json) -> Question:
    reject_case_twins(body, _fields_read(dialect))
    extra = [read_content(body[field], "user") for field in dialect.USER_FIELDS if body.get(field)]
    if service.warden.policy.check_system:
        extra += [read_content(body[field], "system") for field in dialect.SYSTEM_FIELDS if body.get(field)]
    if dialect is not responses:
        return Question(dialect.items(body), dialect.read, identify(headers, body), extra)
    caller = identify(headers, body, responses.conversation(body))
    return Question(dialect.items(body), dialect.read, caller, extra, responses.previous(body))


def decision_headers(decision: Decision) -> Headers:
    if decision.allowed and decision.outcome == "refuse":
        return [(DECISION, b"allow"), (b"x-watchman-shadow", b"refuse")]
    return [(DECISION, decision.outcome.encode())]


class Exchange:
    def __init__(self, service: Service, dialect: Dialect, body: Json, question: Question, decision: Decision) -> None:
        self.service, self.dialect, self.body, self.question, self.decision = service, dialect, body, question, decision
        self.stored = dialect is responses and responses.is_stored(body)
        self._asked = decision

    def forwarded(self) -> Json | None:
        """The body to send on, where it differs from the one received: the upstream never saw our refusals."""
        changes: Json = {}
        if len(self.decision.messages) != len(self.question.items):
            changes[self.dialect.HISTORY] = self.decision.messages
        if self.decision.parent != self.question.previous:
            changes[responses.PREVIOUS] = self.decision.parent
        if not changes:
            return None
        return {key: value for key, value in (self.body | changes).items() if key not in changes or value is not None}

    async def check_answer(self, answer: Sequence[Message], *, last: bool) -> bool:
        """Judge more of the answer, and say whether it may be delivered."""
        if self.decision.outcome == "refuse":  # In shadow mode, and counted already.
            return True
        started, so_far = time.perf_counter(), self.decision
        question = Question((), self.dialect.read, self.question.caller, answer, None, so_far.state, so_far.refusals)
        self.decision = decision = await self.service.warden.judge(question)
        decision.turn, decision.parent, decision.before = so_far.turn, so_far.parent, self._asked.state
        if decision.outcome == "error":
            decision.state |= so_far.state
        if last or decision.outcome != "allow":
            self.service.report(self.dialect.NAME, "answer", question, decision, started)
        if decision.failure:
            raise decision.failure
        return decision.allowed

    async def remember(self, response: Json) -> None:
        """Before the client learns that a stored response is complete, its state must be there to continue from."""
        if self.stored:
            answer = self.dialect.answer(response) if self.decision.allowed else ()
            caller = self.question.caller
            if not self.body and (name := real_id(responses.conversation(response))):  # Fetched, not asked for.
                caller = caller._replace(conversations=(name,))
            await self.service.warden.remember(caller, self.decision, responses.stored_ids(response), answer)

    async def refuse(self, send: Send) -> None:
        text, identifier, headers = str(self.decision.refusal), new_identifier(), decision_headers(self.decision)
        refusal = self.dialect.refusal(self.body, text, identifier)
        await self.remember(refusal)
        if self.body.get("stream"):
            await send_bytes(send, self.dialect.stream(self.body, identifier).refuse(text), EVENT_STREAM, 200, headers)
        else:
            await send_json(send, refusal, 200, headers)
