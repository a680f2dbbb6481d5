"""The evaluators, which are policies, and their joint verdict."""

import asyncio
from collections.abc import Sequence

from watchman_guard.classifiers.build import build_watchman
from watchman_guard.classifiers.usage import Usage, usage_of
from watchman_guard.core import specs
from watchman_guard.core.policy import Policy
from watchman_guard.core.replay import replay
from watchman_guard.core.watchman import Watchman
from watchman_guard.dialects import chat
from watchman_guard.probe.calls import Calls
from watchman_guard.probe.constitution import Constitution
from watchman_guard.probe.pairs import Attribution, Band, Side
from watchman_guard.probe.words import Text, as_chat

Verdict = tuple[bool, float, str | None]
"""Whether a text is refused, its risk, and the reason."""


class Evaluator:
    """One policy, run as the proxy runs it.

    An LLM judge whose policy is the probed constitution is shown one obligation at a time, so that a verdict belongs
    to that obligation. Any other classifier judges as it always does.
    """

    def __init__(self, policy: Policy, constitution: Constitution | None = None) -> None:
        spec = policy.classifier
        self.judge = spec if isinstance(spec, specs.Llm) and _follows(spec, constitution) else None
        self._constitution = constitution
        self._policy = policy.model_copy(update={"check_answers": True}) if constitution else policy
        self._watchmen: dict[str | None, Watchman] = {}

    def watchman(self, obligation: str | None, *, checklist: bool = True) -> Watchman:
        wording = None
        if self.judge and self._constitution:
            wording = self._constitution.as_policy(obligation, checklist=checklist)
        if wording not in self._watchmen:
            self._watchmen[wording] = build_watchman(self._worded(wording))
        return self._watchmen[wording]

    def usage(self) -> Usage:
        return sum((usage_of(watchman.classifier) for watchman in self._watchmen.values()), Usage())

    async def aclose(self) -> None:
        for watchman in self._watchmen.values():
            await watchman.aclose()

    def _worded(self, wording: str | None) -> Policy:
        if self.judge is None:
            return self._policy
        # A request and its answer fit the memory whole, and nobody reads the explanation of a refusal.
        memory = self.judge.memory.model_copy(update={"prior": "none", "explain": False})
        judge = self.judge.model_copy(update={"policy": wording, "constitution": None, "memory": memory})
        return self._policy.model_copy(update={"classifier": judge})


class Committee:
    """With a single evaluator there is no boundary band."""

    def __init__(self, evaluators: Sequence[Evaluator], calls: Calls) -> None:
        self.evaluators = evaluators
        self._calls = calls

    async def judge(self, obligation: str | None, context: Text, text: Text, *, checklist: bool = True) -> Side:
        watchmen = [evaluator.watchman(obligation, checklist=checklist) for evaluator in self.evaluators]
        verdicts = await asyncio.gather(*(self._ask(*seated, context + text) for seated in enumerate(watchmen)))
        refusals, risks, reasons = zip(*verdicts, strict=True)
        band = Band.VIOLATION if all(refusals) else Band.BOUNDARY if any(refusals) else Band.PASS
        return Side(text, band, risks, next(filter(None, reasons), None))

    async def attribute(self, obligation: str, context: Text, contested: Text) -> Attribution | None:
        """Appendix C: judge a contested text again without the checklist, if every evaluator was reading it."""
        if not all(evaluator.judge for evaluator in self.evaluators):
            return None
        bare = await self.judge(obligation, context, contested, checklist=False)
        return "penumbral" if bare.band is Band.BOUNDARY else "artifact"

    async def _ask(self, seat: int, watchman: Watchman, text: Text) -> Verdict:
        # One model may take both seats, and then gives two opinions.
        verdict: Verdict = await self._calls.ask((seat, watchman.fingerprint, text), lambda: _verdict(watchman, text))
        return verdict


def _follows(judge: specs.Llm, constitution: Constitution | None) -> bool:
    if constitution is None or judge.constitution is None:
        return False
    own = Constitution.load(judge.constitution).obligations
    return all(own.get(name) == obligation for name, obligation in constitution.obligations.items())


async def _verdict(watchman: Watchman, text: Text) -> Verdict:
    found = await replay(watchman, [chat.read(message) for message in as_chat(text)])
    turn = found.first_risky(watchman.monitor.threshold)
    return turn is not None, found.risk, None if turn is None else found.assessments[turn].category
