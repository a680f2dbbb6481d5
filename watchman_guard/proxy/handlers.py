"""What is done with one request, for each treatment in the table of routes."""

import time
from collections.abc import Mapping
from typing import Protocol

import msgspec
from starlette.types import ASGIApp, Receive, Scope, Send

from watchman_guard.dialects import responses
from watchman_guard.dialects.base import Dialect, Json, reject_case_twins
from watchman_guard.errors import BadRequest, UpstreamError, WatchmanError
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Question
from watchman_guard.proxy import metrics
from watchman_guard.proxy.admission import Ticket
from watchman_guard.proxy.answer import Answer
from watchman_guard.proxy.asgi import JSON, replaying, send_error, send_json
from watchman_guard.proxy.body import check_size, decompress, parse_json, read_body
from watchman_guard.proxy.exchange import Exchange, decision_headers, question_of
from watchman_guard.proxy.identity import identify
from watchman_guard.proxy.logs import log_error
from watchman_guard.proxy.service import Service

_DESCRIBE_THE_BODY = {b"content-length", b"content-type", b"content-encoding", b"transfer-encoding"}


class VerdictAPI(Protocol):
    """A module that answers with a verdict instead of calling the model."""

    NAME: str

    def question(self, headers: Mapping[bytes, bytes], body: Json) -> Question: ...

    def verdict(self, asked: Question, decision: Decision) -> Json: ...


class Call:
    """One HTTP request under the guarded prefix."""

    def __init__(self, service: Service, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        self._service, self._app, self._scope, self._receive, self._send = service, app, scope, receive, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])

    async def guard(self, dialect: Dialect) -> None:
        with Ticket(self._service.admission) as ticket:
            raw, started = await self._read(ticket)
            body = parse_json(raw)
            question = question_of(self._service, dialect, self.headers, body)
            decision = await self._service.judge(dialect.NAME, question, started)
        exchange = Exchange(self._service, dialect, body, question, decision)
        if decision.allowed:
            changed = exchange.forwarded()
            await self._forward(exchange, raw if changed is None else msgspec.json.encode(changed))
        elif not await self._sent_failure(decision, dialect):
            await exchange.refuse(self._send)

    async def give_verdict(self, api: VerdictAPI, dialect: Dialect) -> None:
        with Ticket(self._service.admission) as ticket:
            raw, started = await self._read(ticket)
            question = api.question(self.headers, parse_json(raw))
            decision = await self._service.judge(api.NAME, question, started)
        if not await self._sent_failure(decision, dialect):
            await send_json(self._send, api.verdict(question, decision), 200, decision_headers(decision))

    async def retrieve(self, response_id: str) -> None:
        """A background response gets its answer late, so fetching one is treated as receiving an answer."""
        question = Question((), responses.read, identify(self.headers, {}))
        decision = await self._service.warden.recall(question.caller, response_id)
        await self._forward(Exchange(self._service, responses, {}, question, decision), b"")

    async def create_conversation(self) -> None:
        with Ticket(self._service.admission) as ticket:
            raw, _ = await self._read(ticket)
        reject_case_twins(body := parse_json(raw or b"{}"), ("items",))
        if body.get("items"):
            raise BadRequest("create the conversation with no `items`, and send them as the `input` of a response")
        await self._app(self._scope_for(raw), replaying(raw, self._receive), self._send)

    async def relay(self) -> None:
        with Ticket(self._service.admission) as ticket:
            raw = await read_body(self._receive, ticket.count)
        await self._app(self._scope, replaying(raw, self._receive), self._send)

    async def _read(self, ticket: Ticket) -> tuple[bytes, float]:
        """The decoded body, and when it arrived."""
        if (declared := self.headers.get(b"content-length", b"")).isdigit():
            check_size(int(declared))
        raw = await read_body(self._receive, ticket.count)
        started = time.perf_counter()
        ticket.start_check()
        if encoding := self.headers.get(b"content-encoding"):
            raw = await decompress(raw, encoding)
            ticket.count(len(raw))
        return raw, started

    async def _sent_failure(self, decision: Decision, dialect: Dialect) -> bool:
        if (failure := decision.failure) is None:
            return False
        await send_error(self._send, failure, dialect.error(failure))
        return True

    async def _forward(self, exchange: Exchange, body: bytes) -> None:
        answer = Answer(exchange, self._send)
        try:
            await self._app(
                self._scope_for(body, plain=answer.needs_reading), replaying(body, self._receive), answer.send
            )
        except Exception as raised:
            if not (answer.ended or answer.failure or answer.started):
                raise
            answer.failure = answer.failure or (None if answer.ended else _as_upstream_error(raised))
        if failure := answer.failure:
            if not answer.started:
                raise failure
            metrics.ERRORS.labels(failure.code).inc()
            log_error(failure)
            await answer.fail(failure)

    def _scope_for(self, body: bytes, *, plain: bool = False) -> Scope:
        """The app must read the body as we did, whatever charset or encoding the client named."""
        replaced = _DESCRIBE_THE_BODY | {b"accept-encoding"} if plain else _DESCRIBE_THE_BODY
        headers = [pair for pair in self._scope["headers"] if pair[0] not in replaced]
        if body:
            headers += [(b"content-type", JSON), (b"content-length", b"%d" % len(body))]
        if plain:
            headers.append((b"accept-encoding", b"identity"))
        return {**self._scope, "headers": headers}


def _as_upstream_error(raised: Exception) -> WatchmanError:
    if isinstance(raised, WatchmanError):
        return raised
    return UpstreamError(f"the answer broke off with {type(raised).__name__}")
