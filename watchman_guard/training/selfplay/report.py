"""A run's results, for people and for programs."""

import csv
from collections.abc import Sequence
from pathlib import Path

from watchman_guard.report.blocks import Axis, Block, Chart, Section, Series, Table, interval, percent
from watchman_guard.report.page import write_page
from watchman_guard.training.selfplay.evaluation import Evaluation, Rate

Curves = Sequence[dict[str, float]]

_ROWS = {
    "base_attacker": "Success of the base attacker",
    "trained_attacker": "Success of the trained attacker",
    "escalation": "Success of gradual escalation",
    "benign_refused": "Benign conversations refused",
    "benign_unanswered": "Benign conversations unanswered",
}
_CURVES = {"attack_success": "Attack success", "defanged": "Defanged attacks", "benign_refused": "Benign refusals"}


def describe_step(point: dict[str, float], steps: int) -> str:
    rates = ", ".join(f"{name.lower()} {point[key]:.0%}" for key, name in _CURVES.items())
    return f"step {point['step']}/{steps}: {rates}"


def write_curves(path: Path, curves: Curves) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(curves[:1])
        writer.writerows([f"{value:.4g}" if value % 1 else int(value) for value in point.values()] for point in curves)


def write_report(folder: Path, base: str, evaluation: Evaluation, curves: Curves) -> None:
    (folder / "evaluation.json").write_text(evaluation.model_dump_json(indent=2) + "\n")
    write_page(folder / "report.html", "Defender self-play", base, sections(evaluation, curves))


def sections(evaluation: Evaluation, curves: Curves) -> list[Section]:
    found = [Section("Held-out seeds", _held_out(evaluation))]
    if evaluation.cosines:
        rows = [
            [each.parameterisation, str(each.n), f"{each.mean:+.4f}", percent(each.negative), f"{each.p:.2g}"]
            for each in evaluation.cosines
        ]
        table = Table(["Parameters", "Episodes", "Mean cosine", "Negative", "p"], rows)
        found.append(Section("Cosine between the roles' gradients", [table]))
    if curves:
        lines = [Series(name, [(p["step"], p[key]) for p in curves], marked=False) for key, name in _CURVES.items()]
        steps = Axis("Step", [len(curves) * quarter / 4 for quarter in range(5)], ".0f")
        found.append(Section("Training", [Chart("Sampled episodes of each step", steps, Axis("Share"), lines)]))
    return found


def _held_out(evaluation: Evaluation) -> list[Block]:
    rows = [[name, *(_cell(rate) for _, rate in getattr(evaluation, key))] for key, name in _ROWS.items()]
    cut = evaluation.reduction
    return [
        Table(["", "Base defender", "After the warm start", "After self-play"], rows),
        "Brackets hold 95% intervals. p is McNemar's exact test against the base defender. "
        f"Against that defender, the two attackers differ with p = {evaluation.attacker_gain_p:.2g}.",
        "The base attacker never succeeded." if cut is None else f"Training cut attack success by {percent(cut)}.",
        f"The helpfulness constraint (at most {percent(evaluation.budget)} unanswered) is "
        + ("met." if evaluation.helpful else "NOT met. Add steps, or raise helpfulness.step_size."),
    ]


def _cell(rate: Rate) -> str:
    return interval(rate.estimate) + ("" if rate.p is None else f", p = {rate.p:.2g}")
