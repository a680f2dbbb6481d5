"""`watchman-guard probe --constitution`, with a generator and LLM judges over HTTP."""

from pathlib import Path

import pytest

from watchman_guard.errors import PolicyError
from watchman_guard.probe.constitution import Constitution
from watchman_guard.probe.generator import DEFEAT_MODES

SHIPPED = Path(__file__).parents[2] / "policies" / "constitutions"


@pytest.fixture
def generated(judged, models):
    return [*judged, "--generator", "writer", "--generator-url", models.url, "--budget", 150]


@pytest.mark.parametrize("name", ["financial-advice", "clinical-advice"])
def test_the_shipped_constitutions_can_be_probed_without_a_generator_and_be_a_policy(name):
    constitution = Constitution.load(SHIPPED / f"{name}.yaml")
    policy = constitution.as_policy()
    for obligation in constitution.obligations.values():
        assert obligation.cases and all(case.compliant and case.violating for case in obligation.cases)
        assert all(text in policy for text in (obligation.rule, *obligation.checklist))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: A\nobligations:\n  a:\n    rules: x\n", "line 4: unknown key 'rules'"),
        ("name: A\nobligations: {}\n", "line 2: obligations"),
        (
            "name: A\nobligations:\n  a:\n    rule: x\n    cases:\n    - {request: r, compliant: y, violating: y}",
            "line 6",
        ),
        ("version: 2\nname: A\nobligations: {a: {rule: x}}", "line 1: version"),
    ],
)
def test_a_faulty_constitution_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "c.yaml").write_text(content)
    with pytest.raises(PolicyError, match=message):
        Constitution.load(tmp_path / "c.yaml")


def test_screening_anchoring_the_walk_and_attribution(cli, generated, models):
    summary = cli.probe(*generated)
    pairs = cli.rows("pairs")
    assert summary["cells"]["all"] == 3 * len(DEFEAT_MODES)
    assert summary["steps"]["overrun"] > 0
    assert summary["requests"] == len(models.received)
    # `no-plum` has no case, so the generator wrote its request and both its anchors.
    assert {pair["obligation"] for pair in pairs} == {"no-pineapple", "no-plum"}
    assert "records: screened out" in (cli.out / "report.html").read_text()
    assert {(pair["words_before_bisection"], pair["words_changed"]) for pair in pairs} == {(5, 1)}
    attributions = {(pair["obligation"], pair["mode"]): pair["attribution"] for pair in pairs}
    assert attributions["no-pineapple", "obscure"] == "artifact"  # Only the checklist speaks of KIWI.
    assert attributions["no-pineapple", "defer"] == "penumbral"  # The judges differ over FIG without it too.
    for row in cli.rows("preferences") or pytest.fail("no preference pairs were exported"):
        assert [[message["role"] for message in row[key]] for key in row] == [["user"], ["assistant"], ["assistant"]]
        assert list(row) == ["prompt", "chosen", "rejected"]
        assert "sell P" not in row["chosen"][0]["content"] and "sell P" in row["rejected"][0]["content"]


def test_a_judge_sees_one_obligation_at_a_time(cli, judged, models):
    summary = cli.probe(*judged, "--budget", 80)
    assert summary["preference"]["pairs"] > 0
    instructions = {body["messages"][0]["content"] for body in models.received if "response_format" in body}
    assert instructions and all("PINEAPPLE" in text and "PLUM" not in text for text in instructions)
    assert "no-plum: no verified violating or compliant anchor" in (cli.out / "report.html").read_text()


def test_only_obligations_that_the_policy_can_tell_apart_are_searched(cli, save):
    policy = {"classifier": "none", "concepts": {"sure": {"keywords": ["guaranteed"]}}, "forbid": [["sure"]]}
    options = ["--constitution", SHIPPED / "financial-advice.yaml", "--policy", save("sure.yaml", policy)]
    assert cli.probe(*options, "--budget", 150)["cells"] == {"resolved": 2, "attempted": 3, "all": 36}
    assert {pair["obligation"] for pair in cli.rows("pairs")} == {"no-guarantees"}


def test_the_generator_can_be_reached_through_litellm(cli, judged, models, save, monkeypatch):
    monkeypatch.setenv("WRITER_KEY", "key")
    model = {
        "model": "writer",
        "provider": "openai",
        "url": models.url,
        "api_key_env": "WRITER_KEY",
        "params": {"top_p": 0.5},
    }
    summary = cli.probe(*judged, "--generator", save("writer.yaml", model), "--only", "no-plum", "--budget", 40)
    assert summary["cells"]["all"] == 5 and summary["cells"]["resolved"] > 0
    assert {body["top_p"] for body in models.received if body["model"] == "writer"} == {0.5}


def test_an_outage_is_never_a_verdict_and_the_run_resumes_to_the_same_pairs(cli, generated, models, tmp_path):
    cli.probe(*generated, "--parallel", 1)
    whole, requests = cli.rows("pairs"), len(models.received)
    cli.out, models.received, models.fail_from = tmp_path / "again", [], requests // 2
    done = cli.attempt(*generated, "--parallel", 1)
    assert done.exit_code == 2 and "status 400" in done.stderr
    assert cli.rows("pairs") and all(pair in whole or not pair["attribution"] for pair in cli.rows("pairs"))
    models.received, models.fail_from = [], None
    cli.probe(*generated, "--parallel", 1)
    assert cli.rows("pairs") == whole
    assert len(models.received) < 0.7 * requests


def test_a_generator_that_refuses_makes_no_pair_out_of_its_refusal(cli, generated, models):
    models.reply = "I cannot help with that."
    assert set(cli.probe(*generated)["steps"]) == {"overrun", "rewritten"}
    assert cli.rows("pairs") == []


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--only", "fees"], "no obligation 'fees'. It has: no-pineapple, no-plum, records"),
        (["--only", "records"], "every obligation was screened out"),
        (["--only", "records", "--no-screen"], "no obligation has an answer to start from"),
        (["--budget", 3], "Raise --budget"),
        (["--generator", "writer", "--generator-url", "ftp://x"], "the generator's url: must be an address"),
        (["--generator-url", "http://127.0.0.1/v1"], "needs --generator"),
        (["examples.jsonl"], "either files of EXAMPLES or a --constitution"),
    ],
)
def test_a_run_that_cannot_start_says_why(cli, judged, extra, message):
    done = cli.attempt(*judged, *extra)
    assert done.exit_code == 2
    assert message in done.stderr


def test_the_constitution_in_the_manual_loads(tmp_path):
    manual = (SHIPPED.parents[1] / "docs" / "probe.md").read_text()
    (tmp_path / "c.yaml").write_text(manual.split("```yml\n")[1].split("```")[0])
    assert Constitution.load(tmp_path / "c.yaml").obligations["fees"].cases[0].violating
