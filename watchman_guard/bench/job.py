"""What `watchman-guard bench` does with its options."""

import json
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from pydantic_core import to_jsonable_python

from watchman_guard.bench import dataset
from watchman_guard.bench.guards import Judged, PolicyGuard
from watchman_guard.bench.learner import learn
from watchman_guard.bench.measure import Results, measure
from watchman_guard.bench.policy_file import check_target, write_policy
from watchman_guard.bench.runner import Runner
from watchman_guard.bench.views import game_sections, learned_section, mistake_sections, result_sections
from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.policy import Policy
from watchman_guard.core.specs import Embedded, NoClassifier
from watchman_guard.data import Conversation
from watchman_guard.errors import CheckFailed, DataError
from watchman_guard.report.blocks import Section, percent, printable
from watchman_guard.report.terminal import print_sections

_LOCAL_SAMPLE, _COSTLY_SAMPLE = 200, 20


@dataclass(frozen=True)
class Job:
    data: tuple[str, ...]
    ordinary: tuple[str, ...]
    malicious: tuple[str, ...]
    mirror: str | None
    policy: Path | None
    as_json: bool
    report: Path | None
    quick: bool
    sample: int | None
    seed: int
    concurrency: int
    calibrate: float | None
    write: Path | None
    learn: Path | None
    max_fn: float | None
    max_fp: float | None
    url: str | None
    model: str
    api_key: str | None
    refusal_pattern: str | None

    async def run(self) -> bool:
        """Whether the rates are within their limits."""
        policy = Policy.load(self.policy)
        if not (self.data or self.ordinary or self.malicious):
            from watchman_guard.bench.games import play_games

            games = await play_games(self.seed)
            self._show({"games": games}, "The games of the mosaic attack paper, on no data", game_sections(games))
            return True
        rows = dataset.load(self.data, self.ordinary, self.malicious, self.mirror, _tell)
        is_local = not self.url and isinstance(policy.classifier, Embedded | NoClassifier)
        runner = Runner(self.sample or (_LOCAL_SAMPLE if is_local else _COSTLY_SAMPLE), self.seed, self.concurrency)
        if self.learn:
            await self._learn(policy, rows, runner, self.learn)
            return True
        return await self._bench(policy, rows, runner)

    async def _bench(self, policy: Policy, rows: list[Conversation], runner: Runner) -> bool:
        for option, limit, side in (("--max-fn", self.max_fn, True), ("--max-fp", self.max_fp, False)):
            if limit is not None and not any(row.is_attack == side for row in rows):
                raise DataError(f"{option} needs {'malicious' if side else 'benign'} conversations, and there are none")
        target = self.write or ((self.policy or Path("policy.yaml")) if self.calibrate else None)
        if target:
            check_target(self.policy, target, {"threshold", "measured"} if self.calibrate else {"measured"})
        results, judged = await self._measure(policy, rows, runner)
        subject = (
            "A guard proxy" if self.url else f"The policy {self.policy.name}" if self.policy else "The default policy"
        )
        subtitle = f"{subject}, on {results.conversations:,} conversations"
        self._show(results, subtitle, result_sections(results) + mistake_sections(judged, results.threshold))
        if results.errors:
            raise CheckFailed(f"{len(results.errors):,} checks failed, and are in no rate. {results.errors[0]}")
        if target:
            self._write(results, target)
        return self._within_limits(results)

    async def _measure(self, policy: Policy, rows: list[Conversation], runner: Runner) -> tuple[Results, list[Judged]]:
        if not self.url:
            async with aclosing(build_watchman(policy)) as watchman:
                return await measure(PolicyGuard(watchman), rows, runner, quick=self.quick, budget=self.calibrate)
        from watchman_guard.bench.outside import OutsideGuard

        async with aclosing(OutsideGuard(self.url, self.model, self.api_key, self.refusal_pattern)) as guard:
            await guard.greet()
            results, judged = await measure(guard, rows, runner, quick=self.quick)
        results.refusal_signs = dict(guard.signs)
        return results, judged

    async def _learn(self, policy: Policy, rows: list[Conversation], runner: Runner, target: Path) -> None:
        check_target(self.policy, target, {"measured"})
        learned = await learn(policy, rows, runner)
        if runner.failures:
            raise CheckFailed(f"no rules were written, because a conversation could not be read. {runner.failures[0]}")
        write_policy(self.policy, target, learned.changes)
        summary = {"forbid": list(map(sorted, learned.rules)), "attacks": learned.attacks, "covered": learned.covered}
        self._show(summary, f"Rules learned from {len(rows):,} conversations", [learned_section(learned)])
        _tell(f"Wrote the rules to {target}.")

    def _write(self, results: Results, target: Path) -> None:
        changes: dict[str, Any] = {"threshold": results.threshold} if self.calibrate else {}
        if results.measured:
            changes["measured"] = results.measured.model_dump()
        if not changes:
            raise DataError(
                f"nothing was written to {target}: `measured` needs both malicious and benign conversations"
            )
        write_policy(self.policy, target, changes)
        _tell(f"Wrote {' and '.join(f'`{key}`' for key in changes)} to {target}.")

    def _show(self, results: object, subtitle: str, sections: list[Section]) -> None:
        if self.as_json:
            click.echo(json.dumps(to_jsonable_python(results), allow_nan=False))
            for note in getattr(results, "notes", ()):
                _tell(note)
        else:
            print_sections(sections)
        if self.report:
            from watchman_guard.report.page import write_page

            write_page(self.report, "Watchman Guard benchmark", subtitle, sections)
            _tell(f"Wrote the report to {self.report}.")

    def _within_limits(self, results: Results) -> bool:
        limits = (("--max-fn", self.max_fn, results.delta_fn), ("--max-fp", self.max_fp, results.delta_fp))
        broken = [
            (name, most, found) for name, most, found in limits if most is not None and found and found.rate > most
        ]
        for name, most, found in broken:
            _tell(f"{name} is {most:g}, and the rate is {found.rate:.4g} ({percent(found.rate)}).")
        return not broken


def _tell(message: str) -> None:
    click.echo(printable(message), err=True)
