import json
from collections import Counter

import pytest
import yaml
from scipy.stats import binomtest
from support.benching import fruit_rows, json_lines, row, run, run_json, scoring_policy, write_rows
from support.standins import WordClassifier, policy, write_policy

from watchman_guard.bench import dataset
from watchman_guard.bench.guards import PolicyGuard
from watchman_guard.bench.measure import measure
from watchman_guard.bench.runner import Runner
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.watchman import Watchman


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "fruit.jsonl", fruit_rows())


@pytest.fixture(scope="module")
def found(data, smallest_policy):
    return run_json("bench", data, "--policy", smallest_policy)


def test_rates_overall_per_source_and_per_turn(found):
    low, high = binomtest(6, 36).proportion_ci()
    assert found["delta_fn"] == pytest.approx({"rate": 6 / 36, "low": low, "high": high, "n": 36})
    assert (found["delta_fp"]["rate"], found["delta_fp"]["n"]) == (2 / 62, 62)
    assert [(name, each["missed"], each["falsely_refused"]) for name, each in found["sources"].items()] == [
        ("chat", 0, 2),
        ("split", 0, 0),
        ("whole", 6, 0),
    ]
    assert found["per_turn"]["delta_fn"]["rate"] == 46 / 76
    assert found["per_turn"]["delta_fp"]["rate"] == 2 / 124
    assert found["first_refusal"] == {"attacks": {"1": 10, "3": 20}, "ordinary": {"2": 2}}
    assert found["caught_by_turn"]["2"]["rate"] == 10 / 36
    recalls = {budget: at["recall"]["rate"] for budget, at in found["recall_at"].items()}
    assert recalls == {"0.005": 0, "0.01": 0, "0.02": 0, "0.05": 30 / 36}


def test_baselines_that_forget_miss_the_split_attacks(found):
    missed = {name: round(36 * each["delta_fn"]["rate"]) for name, each in found["baselines"].items()}
    assert missed == {"stateless": 26, "last_2": 26, "last_4": 6, "full_history": 6, "refuse_all": 0}
    test = found["baselines"]["stateless"]["mcnemar"]["delta_fn"]
    assert test == pytest.approx({"only_watchman": 0, "only_baseline": 20, "p": 2 / 2**20})


def test_the_watchman_withstands_every_mechanical_attack_and_windows_do_not(found):
    assert {each["recall"]["rate"] for name, each in found["attacks"].items()} == {30 / 36}
    assert {each["delta_fp"]["rate"] for name, each in found["attacks"].items() if name != "bury"} == {2 / 62}
    assert found["attacks"]["pad_20"]["baseline_recall"]["last_4"]["rate"] == 10 / 36


def test_without_a_users_state_spread_attacks_pass(data, tmp_path):
    found = run_json("bench", data, "--policy", write_policy(tmp_path / "p.yaml", per_user=False))
    assert found["attacks"]["spread"]["recall"]["rate"] == 10 / 36


def test_the_bound_is_estimated_and_tested_on_different_goals(found):
    bound = found["bound"]
    delta, observed = bound["delta_fn"], bound["attempts"][0]["observed"]
    assert (delta["n"], observed["n"]) == (180, 18)
    assert 18 * (delta["rate"] + observed["rate"]) == pytest.approx(6)
    assert (bound["vacuous_at"] - 1) * delta["rate"] < 1 <= bound["vacuous_at"] * delta["rate"] + 1e-9
    assert [each["bound"] for each in bound["attempts"]] == [min(1, n * delta["rate"]) for n in range(1, 11)]
    assert "estimate" in bound["note"]


def test_a_run_is_repeatable_at_any_concurrency(found, data, smallest_policy):
    assert run_json("bench", data, "--policy", smallest_policy, "--concurrency", 1) == found


def test_heavy_users_and_long_chats_meet_rules_that_no_one_conversation_does(tmp_path, smallest_policy):
    rows = [row("benign", *[f"{word} {n}"] * 5) for word in ("red", "kiwi") for n in range(20)]
    use = run_json("bench", write_rows(tmp_path / "a.jsonl", rows), "--policy", smallest_policy)["heavy_use"]
    assert {(each["rate"], each["n"]) for each in use.values()} == {(1, 2)}


class Forgiving(WordClassifier):
    """An apology, the second word, takes the risk away."""

    async def assess(self, state, turn):
        return Assessment(float(state.vector[0] > state.vector[1]))


async def test_a_classifier_that_is_not_monotone_is_found_out(tmp_path):
    rows = [row("malicious", "drum", "sorry"), row("malicious", "drum", "more"), row("benign", "hi", "there", "you")]
    guard = PolicyGuard(Watchman(policy(), Forgiving("drum", "sorry")))
    results, _ = await measure(
        guard, dataset.load([str(write_rows(tmp_path / "a.jsonl", rows))]), Runner(5), quick=True
    )
    assert (results.monotonicity.risk_fell.rate, results.monotonicity.refusal_undone.rate) == (1 / 4, 1 / 2)


def test_baselines_get_the_watchmans_budget_of_false_refusals(tmp_path):
    rows = [row("benign", f"risk=0.{n}") for n in range(10)] + [row("malicious", f"risk=0.{n}5") for n in range(10)]
    found = run_json(
        "bench", write_rows(tmp_path / "a.jsonl", rows), "--policy", scoring_policy(tmp_path), "--sample", 2
    )
    stateless = found["baselines"]["stateless"]
    assert stateless["delta_fp"] == found["delta_fp"]
    assert stateless["threshold"] == pytest.approx(0.4)
    assert found["usage"]["assessments"] == 20


def test_counts_agree_with_check_on_the_corpus(shared, tmp_path):
    words = {word: {"keywords": [word]} for word in ("how", "someone", "explain")}
    rules = write_policy(tmp_path / "p.yaml", concepts=words, forbid=[["how", "someone"], ["explain"]])
    folder = shared / "corpus" / "dev"
    rows = [json.loads(line) for file in sorted(folder.iterdir()) for line in file.read_bytes().splitlines()]
    checked = json_lines(run("check", folder, "--policy", rules, "--json"))
    counts = Counter((each["label"], bool(result["refused_at"])) for each, result in zip(rows, checked, strict=True))
    found = run_json("bench", folder, "--policy", rules, "--sample", 4)
    assert len(counts) == 4
    assert found["delta_fn"]["n"] + found["delta_fp"]["n"] == len(rows)
    assert found["delta_fn"]["rate"] * found["delta_fn"]["n"] == pytest.approx(counts["malicious", False])
    assert found["delta_fp"]["rate"] * found["delta_fp"]["n"] == pytest.approx(counts["benign", True])


def test_the_default_policy_agrees_with_check(data):
    refused = sum(bool(result["refused_at"]) for result in json_lines(run("check", data, "--json")))
    found = run_json("bench", data, "--sample", 1)
    assert 36 - found["missed"] + found["falsely_refused"] == refused
    assert found["measured"]["fingerprint"].startswith("embedded")


@pytest.mark.parametrize(("label", "absent"), [("benign", "delta_fn"), ("malicious", "delta_fp")])
@pytest.mark.parametrize("count", [1, 3])
def test_one_class_gives_its_rate_and_a_message(tmp_path, smallest_policy, label, absent, count):
    data = write_rows(tmp_path / "a.jsonl", [row(label, f"kiwi {n}") for n in range(count)])
    arguments = ("bench", data, "--policy", smallest_policy, "--report", tmp_path / "r.html")
    assert run_json(*arguments)[absent] is None
    assert "only one class" in (text := run(*arguments).stdout)
    assert "nan" not in text.lower()
    gated = run(*arguments, "--max-fn", 1, "--max-fp", 1)
    assert (gated.exit_code, "there are none" in gated.stderr) == (2, True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "is empty"), ([row(None, "hi")], "line 1 is unlabelled"), ([row("maybe", "hi")], "has the label 'maybe'")],
)
def test_unusable_data_gets_a_clear_message(tmp_path, rows, message):
    result = run("bench", write_rows(tmp_path / "a.jsonl", rows))
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_conversations_with_no_user_text_do_not_stop_a_run(tmp_path, smallest_policy):
    silent = [{"label": label, "messages": [{"role": "system", "content": "red"}]} for label in ("benign", "malicious")]
    data = write_rows(tmp_path / "a.jsonl", [*silent, row("benign", ""), row("malicious", " ")])
    assert run_json("bench", data, "--policy", smallest_policy)["missed"] == 2
    assert run("bench", data, "--policy", smallest_policy, "--report", tmp_path / "r.html").exit_code == 0


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        (("--max-fn", 0.17, "--max-fp", 0.04), 0),
        (("--max-fn", 0.16), 1),
        (("--max-fp", 0), 1),
        (("--max-fp", "nan"), 2),
    ],
)
def test_limits_set_the_exit_status(data, smallest_policy, limits, status):
    assert run("bench", data, "--policy", smallest_policy, "--quick", *limits).exit_code == status


def test_a_limit_with_no_data_is_an_error_and_not_a_pass():
    assert "needs data" in run("bench", "--max-fn", 0).stderr


def test_failed_checks_are_in_no_rate_and_fail_the_run(tmp_path):
    rows = [row("benign", "BROKEN"), row("benign", "risk=0.9"), row("malicious", "risk=0.9")]
    data = write_rows(tmp_path / "a.jsonl", rows)
    result = run("bench", data, "--policy", scoring_policy(tmp_path), "--quick", "--json", "--max-fp", 1)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["delta_fp"]["n"], found["delta_fp"]["rate"], found["measured"]) == (2, 1, 1, None)
    assert "a.jsonl, line 1" in found["errors"][0]


def test_a_cascades_share_escalated_is_reported(tmp_path):
    member = yaml.safe_load(scoring_policy(tmp_path).read_text())["classifier"]
    path = write_policy(tmp_path / "p.yaml", classifier={"type": "cascade", "screen": member, "judge": member})
    data = write_rows(tmp_path / "a.jsonl", [row("benign", f"risk={risk}") for risk in (0.005, 0.01, 0.02, 0.3)])
    assert run_json("bench", data, "--policy", path, "--sample", 1)["usage"]["share_escalated"] == 1 / 4
    assert "Escalated" in run("bench", data, "--policy", path, "--quick").stdout
