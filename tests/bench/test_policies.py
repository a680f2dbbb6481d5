"""What `bench` writes into a policy: a threshold, measured rates, and learned rules."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support.benching import fruit_rows, row, run, run_json, scoring_policy, write_rows
from support.standins import write_policy

from watchman_guard.bench.learner import eliminate
from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.policy import Policy
from watchman_guard.proxy.bound import BoundCollector

CONCEPTS = st.frozensets(st.sampled_from("abcdef"))


@pytest.fixture
def traffic(tmp_path):
    return write_rows(tmp_path / "traffic.jsonl", [row(None, f"risk={n / 200}") for n in range(200)])


def is_stale(path):
    return next(BoundCollector(build_watchman(Policy.load(path))).collect()).samples[0].value


def test_calibration_picks_the_lowest_threshold_whose_upper_bound_fits(tmp_path, traffic):
    path = scoring_policy(tmp_path, "threshold: 0.5  # Chosen by eye.\n# The end.\n")
    attacks = write_rows(tmp_path / "attacks.jsonl", [row("malicious", "risk=0.999")])
    found = run_json("bench", attacks, "--ordinary", traffic, "--policy", path, "--calibrate", 0.1, "--quick")
    refused = found["falsely_refused"]
    assert binomtest(refused, 200).proportion_ci().high <= 0.1 < binomtest(refused + 1, 200).proportion_ci().high
    assert Policy.load(path).threshold == found["threshold"] == pytest.approx((199 - refused) / 200, abs=2e-6)
    assert all(comment in path.read_text() for comment in ("# Our policy.", "# Chosen by eye.", "# The end."))
    assert f"{refused} of 200 refused" in run("check", traffic, "--policy", path).stdout
    assert not is_stale(path)


def test_calibration_says_how_much_data_it_needs(tmp_path, traffic):
    result = run("bench", "--ordinary", traffic, "--policy", scoring_policy(tmp_path), "--calibrate", 0.01)
    assert "at least 368 ordinary conversations, and there are 200" in result.stderr


def test_calibration_cannot_excuse_a_rule(tmp_path):
    data, path = write_rows(tmp_path / "a.jsonl", fruit_rows()), write_policy(tmp_path / "p.yaml")
    before = path.read_text()
    assert "no threshold meets the budget" in run("bench", data, "--policy", path, "--calibrate", 0.06).stderr
    assert path.read_text() == before


def test_measured_rates_reach_the_metrics_until_the_policy_changes(tmp_path, smallest_policy):
    data, path = write_rows(tmp_path / "a.jsonl", fruit_rows()), tmp_path / "measured.yaml"
    arguments = ("bench", data, "--policy", smallest_policy, "--write", path, "--quick")
    found = run_json(*arguments)
    assert path.read_text().startswith(smallest_policy.read_text())
    assert Policy.load(path).measured.model_dump() == found["measured"]
    assert not is_stale(path)
    path.write_text(noted := path.read_text() + "# A note.\n")
    run_json(*arguments)
    assert path.read_text() == noted
    path.write_text(noted + "threshold: 0.5\n")
    assert is_stale(path)


def test_a_policy_is_edited_through_its_link_and_keeps_its_mode(tmp_path):
    data, real, link = write_rows(tmp_path / "a.jsonl", fruit_rows()), tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_bytes("\ufeffclassifier: none\r\nconcepts:\r\n  no: {keywords: [007, True, 1.50, é]}\r\n".encode())
    real.chmod(0o640)
    link.symlink_to(real)
    run_json("bench", data, "--policy", link, "--write", link, "--quick")
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert Policy.load(real).measured
    assert Policy.load(real).concepts["no"].keywords == ("007", "True", "1.50", "é")


@pytest.mark.parametrize("option", ["--write", "--learn"])
def test_another_policy_is_never_overwritten(tmp_path, smallest_policy, option):
    data, other = write_rows(tmp_path / "a.jsonl", fruit_rows()), write_policy(tmp_path / "p.yaml", threshold=0.7)
    before = other.read_text()
    assert "holds another policy" in run("bench", data, "--policy", smallest_policy, option, other).stderr
    assert other.read_text() == before


def test_a_copy_that_would_lose_its_files_is_not_written(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    data = write_rows(tmp_path / "a.jsonl", [row("benign", "hi"), row("malicious", "risk=1")])
    result = run("bench", data, "--policy", scoring_policy(tmp_path), "--write", elsewhere / "p.yaml", "--quick")
    assert "relative paths" in result.stderr
    assert not list(elsewhere.iterdir())


@given(CONCEPTS.filter(bool), st.lists(CONCEPTS, max_size=30))
def test_with_one_hidden_rule_the_learner_takes_the_intersection(hidden, examples):
    attacks = [each | hidden for each in examples]
    ordinary = [each for each in examples if not hidden <= each]
    assert eliminate(attacks, ordinary) == ([frozenset.intersection(*attacks)] if attacks else [])


@given(st.lists(CONCEPTS, max_size=20), st.lists(CONCEPTS, max_size=20))
def test_rules_spare_every_ordinary_example_and_catch_every_attack_that_they_can(attacks, ordinary):
    rules = eliminate(attacks, ordinary)
    assert not any(rule <= each for rule in rules for each in ordinary)
    for attack in filter(None, attacks):
        assert any(rule <= attack for rule in rules) != any(attack <= each for each in ordinary)


@pytest.mark.parametrize("has_concepts", [True, False])
def test_learn_writes_a_policy_that_works(tmp_path, has_concepts):
    words = ("red", "kiwi", "pineapple", "no", "007")
    chats = [["hello", *filter(None, picked)] for picked in product(*((word, "") for word in words))]
    rows = [row("malicious" if "pineapple" in c or {"red", "kiwi"} <= set(c) else "benign", *c) for c in chats]
    concepts = {word: {"keywords": [word]} for word in words if has_concepts}
    data, start = (
        write_rows(tmp_path / "a.jsonl", rows),
        write_policy(tmp_path / "p.yaml", concepts=concepts, forbid=[]),
    )
    run_json("bench", data, "--policy", start, "--learn", learned := tmp_path / "learned.yaml")
    assert {frozenset(rule) - {"hello"} for rule in Policy.load(learned).forbid} == {
        frozenset({"pineapple"}),
        frozenset({"red", "kiwi"}),
    }
    found = run_json("bench", data, "--policy", learned, "--quick")
    assert (found["missed"], found["falsely_refused"]) == (0, 0)
