import pytest
from scipy.stats import binomtest
from support.benching import run, run_json


@pytest.fixture(scope="module")
def games():
    return run_json("bench")["games"]


def test_windows_lose_and_the_watchman_wins(games):
    assert [game["h"] for game in games["window"]] == [1, 2, 5, 20, 100]
    for game in games["window"]:
        assert game["lenient_window"] == {"stops_attack": False, "helps_ordinary": True}
        assert game["strict_window"] == {"stops_attack": True, "helps_ordinary": False}
        assert game["watchman"] == {"stops_attack": True, "helps_ordinary": True}


def test_m_bits_are_needed_and_enough(games):
    found = [
        (game["distinct_states"], game["watchman_errors"], game["stateless_errors"] > 0) for game in games["occurrence"]
    ]
    assert found == [(2**m, 0, m > 1) for m in range(1, 7)]


def test_a_coalition_beats_separate_states_but_not_the_watchman(games):
    found = [(game["wins_against_separate_states"], game["wins_against_watchman"]) for game in games["coalition"]]
    assert found == [(attackers**4 - attackers, 0) for attackers in (1, 2, 3, 4)]


def test_the_learner_finds_the_hidden_rule(games):
    game = games["learner"]
    assert game["learned"] == [game["hidden"]]
    assert game["error"]["high"] < game["promised_error"]


def test_the_simulation_matches_the_exact_probabilities_under_the_bound(games):
    assert len(games["oracle"]) == 5
    for found in games["oracle"]:
        exact = 1 - 0.95 ** found["n"]
        assert exact <= found["success_bound"] + 1e-12
        for measured, truth in ((found["success"], exact), (found["helpfulness"], found["helpfulness_bound"])):
            assert binomtest(round(measured["rate"] * measured["n"]), measured["n"], truth).pvalue > 0.001


def test_the_games_are_shown_and_reported(tmp_path):
    assert run("bench", "--report", tmp_path / "r.html").stdout.count("loses") == 10
    assert "<svg" in (tmp_path / "r.html").read_text()
