"""What one worker keeps between requests: the warden, its store, and the reporting of decisions."""

import asyncio
import logging
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.policy import Policy
from watchman_guard.errors import WatchmanError
from watchman_guard.guard.decision import Decision
from watchman_guard.guard.question import Question
from watchman_guard.guard.warden import Warden
from watchman_guard.proxy import metrics
from watchman_guard.proxy.admission import Admission
from watchman_guard.proxy.logs import log, log_decision, log_fault
from watchman_guard.proxy.recorder import Recorder
from watchman_guard.stores.open import open_store

PolicySource = Policy | str | PathLike[str] | None

_POLL_SECONDS = 0.5


class Service:
    def __init__(self, policy: PolicySource = None, store: str | None = None, record: Path | None = None) -> None:
        self._path = None if isinstance(policy, Policy | None) else Path(policy)
        self._loaded = self._read_policy_file()
        watchman = build_watchman(
            policy if isinstance(policy, Policy) else Policy.load(policy), metrics.TimedClassifier
        )
        self.store = open_store(store)
        self.warden = Warden(watchman, self.store)
        self.admission = Admission()
        self._recorder = record and Recorder(record)
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        """Begin to watch the policy file. Calling it again does nothing."""
        if self._path is not None and not self._tasks:
            self._tasks.add(asyncio.create_task(self._watch()))

    async def judge(self, route: str, question: Question, started: float) -> Decision:
        decision = await self.warden.judge(question)
        self.report(route, "request", question, decision, started)
        if self._recorder:
            self._recorder.add(route, question, decision)
        return decision

    def report(self, route: str, stage: str, question: Question, decision: Decision, started: float) -> None:
        seconds = time.perf_counter() - started
        metrics.count_decision(route, stage, decision, seconds)
        log_decision(route, stage, question.caller, decision, seconds)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.warden.watchman.aclose()
        await self.store.aclose()
        if self._recorder:
            self._recorder.close()

    def _read_policy_file(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._path else None
        except OSError:
            return None

    async def _watch(self) -> None:
        previous = self._loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            content = self._read_policy_file()
            # Half a policy can be a valid, weaker policy: wait until the file has stopped changing.
            if content == previous and content != self._loaded:
                self._loaded = content
                await self._reload()
            previous = content

    async def _reload(self) -> None:
        old = self.warden
        try:
            self.warden = await asyncio.to_thread(self._load, old.refusal_texts)
        except Exception as error:
            if not isinstance(error, WatchmanError):
                log_fault(error)
            metrics.RELOADS.labels("rejected").inc()
            log("policy_rejected", logging.ERROR, error=str(error))
            return
        metrics.RELOADS.labels("loaded").inc()
        log("policy_loaded", fingerprint=self.warden.watchman.fingerprint)
        self._tasks.add(task := asyncio.create_task(_retire(old)))
        task.add_done_callback(self._tasks.discard)

    def _load(self, past_refusals: Sequence[str]) -> Warden:
        return Warden(build_watchman(Policy.load(self._path), metrics.TimedClassifier), self.store, past_refusals)


async def _retire(warden: Warden) -> None:
    """Close a replaced classifier once the checks that began on it have ended. Later ones use the new warden."""
    await asyncio.sleep(3 * warden.policy.deadline)
    await warden.watchman.aclose()
