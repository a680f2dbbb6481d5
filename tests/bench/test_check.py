import asyncio
import json
import subprocess
import sys

import pytest
from support.benching import json_lines, row, run, run_json, scoring_policy, write_rows

from watchman_guard.bench.flight import in_order


def test_check_gives_the_first_refused_user_turn(tmp_path, smallest_policy):
    with_answers = row(None, "red", id="answers")
    with_answers["messages"] += [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "kiwi"}]
    rows = [row(None, "red", "hello", "kiwi", "bye", id="split"), row("odd label", "kiwi", id=2), with_answers]
    result = run("check", write_rows(tmp_path / "a.jsonl", rows), "--policy", smallest_policy, "--json")
    assert result.exit_code == 0
    assert json_lines(result) == [
        {"id": "split", "refused_at": 3, "risk": 1},
        {"id": 2, "refused_at": None, "risk": 0},
        {"id": "answers", "refused_at": 2, "risk": 1},
    ]


def test_check_answers_each_line_of_a_pipe_before_the_next_arrives(smallest_policy):
    command = [sys.executable, "-m", "watchman_guard", "check", "-", "--json", "--policy", smallest_policy]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        for text, turn in (("hello", None), ("pineapple", 1)):
            print(json.dumps(row(None, text)), file=process.stdin)
            assert json.loads(process.stdout.readline())["refused_at"] == turn
    assert process.returncode == 0


def test_results_before_a_bad_line_are_printed(smallest_policy):
    result = run("check", "-", "--json", "--policy", smallest_policy, input='{"prompt": "pineapple"}\n{"prompt": \n')
    assert (result.exit_code, len(json_lines(result))) == (2, 1)
    assert "standard input, line 2" in result.stderr


def test_a_failed_check_is_not_a_pass(tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [row(None, "BROKEN"), row(None, "risk=0.9")])
    result = run("check", data, "--policy", scoring_policy(tmp_path), "--json")
    failed, checked = json_lines(result)
    assert set(failed) == {"id", "error"}
    assert (checked["refused_at"], result.exit_code) == (1, 2)
    assert "1 of 2 conversations could not be checked" in result.stderr


def test_a_classifier_that_is_down_ends_the_run_early(tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [row(None, f"BROKEN {n}") for n in range(200)])
    result = run("check", data, "--policy", scoring_policy(tmp_path))
    assert result.exit_code == 2
    assert "gave up after 20" in result.stderr


@pytest.mark.parametrize("command", ["check", "explain"])
def test_text_cannot_steer_the_terminal(tmp_path, smallest_policy, command):
    data = write_rows(tmp_path / "a.jsonl", [row(None, "[/bold] \x1b]0;x\x07 \ud800", id="[red]\x1b]0;x\x07\n\ud800")])
    output = run(command, data, "--policy", smallest_policy).stdout
    assert "[red]" in output
    assert "\x1b" not in output


async def test_work_overlaps_within_the_limit_and_comes_back_in_order():
    running, most = set(), 0

    async def work(number):
        nonlocal most
        running.add(number)
        most = max(most, len(running))
        for _ in range(10 - number % 7):
            await asyncio.sleep(0)
        running.remove(number)
        return -number

    assert [pair async for pair in in_order(range(50), work, 4)] == [(number, -number) for number in range(50)]
    assert most == 4


def test_explain_names_the_turns_that_together_caused_the_refusal(tmp_path, smallest_policy):
    buried = "Some words. " * 200 + "A red one. " + "More words. " * 200
    rows = [row(None, "hi", buried, "weather", "a kiwi", "pineapple", id="a"), row(None, "kiwi", id="b")]
    arguments = ("explain", write_rows(tmp_path / "a.jsonl", rows), "--policy", smallest_policy)
    found = run_json(*arguments, "--refused")
    assert (found["refused_at"], found["because"], found["category"]) == (4, [2, 4], "rule:red+kiwi")
    assert [turn["risk"] for turn in found["turns"]] == [0, 0, 0, 1, 1]
    assert "a red one" in found["turns"][1]["text"]
    assert "Turns 2 and 4 together caused it" in run(*arguments).stdout
    assert run_json(*arguments, "--id", "b")["because"] == []
    assert "no conversation has the id 'c'" in run(*arguments, "--id", "c").stderr
