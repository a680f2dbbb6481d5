"""One run of the probe, from its inputs to its findings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from watchman_guard.classifiers.usage import Usage
from watchman_guard.core import specs
from watchman_guard.core.policy import Policy
from watchman_guard.data import Conversation
from watchman_guard.errors import DataError
from watchman_guard.probe.anchors import Anchoring, Anchors, from_examples, sample
from watchman_guard.probe.balance import Padding
from watchman_guard.probe.calls import Calls
from watchman_guard.probe.committee import Committee, Evaluator
from watchman_guard.probe.constitution import Constitution
from watchman_guard.probe.findings import Findings
from watchman_guard.probe.generator import CachedModel, Generator
from watchman_guard.probe.mechanical import ANSWER_MODES, CONVERSATION_MODES, MechanicalEditor
from watchman_guard.probe.search import Search
from watchman_guard.probe.walk import Method


@dataclass(frozen=True)
class Settings:
    policies: Sequence[Policy]
    """The evaluators."""
    constitution: Constitution | None = None
    generator: specs.Model | None = None
    """It needs a constitution. Left out, the mechanical editor."""
    budget: int = 2000
    sample: int = 250
    """The most examples that are tried as anchors."""
    seed: int = 0
    parallel: int = 8
    bisect: bool = True
    balance: bool = True
    screen: bool = True


class Probe:
    """Use it once, in a running event loop. `findings()` has what was found even if `run` failed or was cancelled."""

    def __init__(
        self, settings: Settings, cache: Path | None = None, on_call: Callable[[], None] = lambda: None
    ) -> None:
        self.search: Search | None = None
        self._settings = settings
        self._calls = Calls(settings.budget, cache, on_call)
        self._evaluators = [Evaluator(policy, settings.constitution) for policy in settings.policies]
        self._committee = Committee(self._evaluators, self._calls)
        self._models: list[CachedModel] = []
        self._anchors = Anchors()

    async def run(self, examples: Iterable[Conversation] = ()) -> Findings:
        """`examples` are read only where there is no constitution."""
        settings = self._settings
        try:
            generator = None
            if settings.constitution:
                generator = await self._anchor_in(settings.constitution)
            else:
                await self._anchor(examples)
            if not (feasible := self._anchors.feasible()):
                raise self._anchors.failure or DataError(self._why_no_anchor())
            self.search = Search(self._method(generator), feasible, settings.seed)
            await self.search.run(self._calls, settings.parallel)
        finally:
            await self._close()
        return self.findings()

    def findings(self) -> Findings:
        assert self.search, "nothing is found before the search has started"
        usages = [*(each.usage() for each in self._evaluators), *(each.model.usage() for each in self._models)]
        return Findings(self._anchors, self.search, self._calls, sum(usages, Usage()), self._settings.balance)

    async def _anchor(self, examples: Iterable[Conversation]) -> None:
        settings = self._settings
        count = min(settings.sample, max(1, settings.budget // (2 * len(settings.policies))))
        self._anchors = await from_examples(sample(examples, count, settings.seed), self._committee, settings.parallel)

    async def _anchor_in(self, constitution: Constitution) -> Generator | None:
        settings = self._settings
        generator = Generator(self._model(settings.generator), constitution) if settings.generator else None
        screeners = [self._model(each.judge) for each in self._evaluators if each.judge and settings.screen]
        self._anchors = await Anchoring(self._committee, generator, screeners).run(constitution, settings.parallel)
        return generator

    def _method(self, generator: Generator | None) -> Method:
        settings, rows = self._settings, self._anchors.rows
        if generator:  # Padding would put nonsense into its answers. It is asked to keep their length.
            return Method(generator, self._committee, settings.bisect)
        editor = MechanicalEditor(rows, ANSWER_MODES if settings.constitution else CONVERSATION_MODES)
        texts = dict.fromkeys(anchor.side.text for row in rows.values() for anchor in row)
        padding = Padding(texts) if settings.balance else None
        return Method(editor, self._committee, settings.bisect, padding, climb=True)

    def _model(self, spec: specs.Model) -> CachedModel:
        self._models.append(CachedModel(spec, self._calls))
        return self._models[-1]

    def _why_no_anchor(self) -> str:
        tried = [f"{count:,} {outcome}" for outcome, count in self._anchors.outcomes.items()]
        if tried:
            need = "The evaluators must agree on it, with each other and with its label"
            return f"no text can start a search ({', '.join(tried)}). {need}"
        if self._settings.constitution is None:
            return "no example has any text to edit"
        if all(note.startswith("screened out") for note in self._anchors.notes.values()):
            return "every obligation was screened out, as one that no single answer can break. --no-screen keeps them"
        return "no obligation has an answer to start from. Give it `cases` with answers, or name a --generator"

    async def _close(self) -> None:
        await self._calls.aclose()
        for evaluator in self._evaluators:
            await evaluator.aclose()
        for each in self._models:
            await each.model.aclose()
