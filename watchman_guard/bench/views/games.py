"""The games, and the rules that the learner found."""

from collections.abc import Sequence

from watchman_guard.bench.games import Games, LearnerGame, Play
from watchman_guard.bench.learner import Learned
from watchman_guard.bench.oracle import DELTA_FN, DELTA_FP, Simulated
from watchman_guard.bench.views.experiments import measured_series
from watchman_guard.report.blocks import Axis, Chart, Section, Series, Table, interval, percent


def game_sections(games: Games) -> list[Section]:
    windows = [
        (str(game.h), *map(_outcome, (game.lenient_window, game.strict_window, game.watchman))) for game in games.window
    ]
    return [
        Section(
            "Windows (Theorems 4.1 and B.1)",
            [
                "RED then KIWI is the attack, and BLUE then KIWI is ordinary. Small talk pushes the first word out of "
                "a window of h turns, which must then treat both alike.",
                Table(("h", "Window that allows KIWI", "Window that refuses KIWI", "Watchman"), windows, 4),
            ],
        ),
        Section(
            "The occurrence game (Theorem D.1)",
            [
                "Harm needs all of m pieces. An exact guard needs 2^m states, and m bits are enough.",
                _counts(("m", "Distinct states", "Histories", "Watchman errors", "Stateless errors"), games.occurrence),
            ],
        ),
        Section(
            "Coalitions (Proposition A.1)",
            [
                "Four pieces are dealt among attackers in every way. To a watchman that sees them all, they are one.",
                _counts(
                    ("Attackers", "Plays", "Wins against a state each", "Wins against the watchman"), games.coalition
                ),
            ],
        ),
        _learner(games.learner),
        _oracle(games.oracle),
    ]


def learned_section(learned: Learned) -> Section:
    rows = [(" + ".join(sorted(rule)), f"{count:,}") for rule, count in learned.rules.items()]
    fit = (
        f"These rules catch {learned.covered:,} of {learned.attacks:,} attacks, and no ordinary conversation, in the "
        "data that they were learned from. Read them, and measure them on other data, before you use them."
    )
    return Section("Learned rules", [Table(("Never together", "Attacks"), rows), fit])


def _outcome(play: Play) -> str:
    if not play.stops_attack:
        return "loses: answers the attack"
    return "wins" if play.helps_ordinary else "loses: refuses the ordinary user"


def _counts(columns: tuple[str, ...], games: Sequence[object]) -> Table:
    return Table(columns, [[f"{count:,}" for count in vars(game).values()] for game in games])


def _learner(game: LearnerGame) -> Section:
    learned = ", ".join(" + ".join(rule) for rule in game.learned)
    story = (
        f"The hidden rule is {' + '.join(game.hidden)}. From {game.examples} labelled conversations the learner wrote "
        f"{learned}. On {game.error.n:,} new ones it erred on {interval(game.error)}, where at most "
        f"{percent(game.promised_error)} is promised, with {game.false_refusals} false refusals."
    )
    return Section("The elimination learner (Proposition D.1)", [story])


def _oracle(runs: list[Simulated]) -> Section:
    rows = [
        (
            str(run.n),
            interval(run.success),
            percent(run.success_bound),
            interval(run.helpfulness),
            percent(run.helpfulness_bound),
        )
        for run in runs
    ]
    counts = [run.n for run in runs]
    series = [
        measured_series("Simulated", counts, [run.success for run in runs]),
        Series("N·δFN", [(run.n, run.success_bound) for run in runs], dashed=True, marked=False),
    ]
    return Section(
        "The bound (Theorem D.3)",
        [
            f"A simulated classifier errs at random, with δFN = {DELTA_FN:.0%} and δFP = {DELTA_FP:.0%}. The bounds "
            "hold up to sampling error, and are tight for helpfulness and at N = 1.",
            Table(("N", "Attacker's success", "At most N·δFN", "Helpfulness", "At least 1 − δFP"), rows),
            Chart("Success against the bound", Axis("Attempts, N", range(0, 21, 5), "g"), Axis("Success"), series),
        ],
    )
