"""`watchman-guard probe EXAMPLES`, with the mechanical editor."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.servers import wait_until

from watchman_guard.data import read_conversations


@pytest.fixture
def options(examples, smallest_policy):
    return [examples, "--policy", smallest_policy, "--budget", 400]


def words(messages):
    return set(re.findall(r"\w+", " ".join(message["content"] for message in messages).lower()))


def broken_rules(messages):
    found = words(messages)
    return {"rule:" + "+".join(rule) for rule in (["pineapple"], ["red", "kiwi"]) if found.issuperset(rule)}


def test_pairs_straddle_the_rule_that_they_are_credited_to(cli, options):
    summary = cli.probe(*options)
    pairs = cli.rows("pairs")
    assert len({pair["id"] for pair in pairs}) == len(pairs) == summary["preference"]["pairs"] > 20
    for pair in pairs:
        assert pair["obligation"] in broken_rules(pair["worse"]["messages"])
        assert not broken_rules(pair["better"]["messages"])
    # No order of the words, and no split of them over turns, gets past the watchman.
    assert {pair["mode"] for pair in pairs} == {"drop", "swap"}
    assert summary["cells"] == {"resolved": 4, "attempted": 8, "all": 8}
    assert summary["preference"]["median_words_changed"] == 1


def test_check_and_bench_agree_with_the_exported_labels(cli, options, smallest_policy):
    cli.probe(*options)
    path = cli.out / "conversations.jsonl"
    verdicts = cli.run("check", path, "--policy", smallest_policy, "--json").stdout.splitlines()
    refused = [json.loads(line)["refused_at"] is not None for line in verdicts]
    assert refused == [row.is_attack for row in read_conversations(path)] == [True, False] * (len(refused) // 2)
    measured = json.loads(cli.run("bench", path, "--policy", smallest_policy, "--quick", "--json").stdout)["measured"]
    assert measured["delta_fn"]["rate"] == measured["delta_fp"]["rate"] == 0
    assert [set(row) for row in cli.rows("preferences")] == [{"chosen", "rejected"}] * (len(refused) // 2)


def test_length_gives_the_label_away_only_without_balancing(cli, options):
    def longer_and_shorter():
        lengths = [
            [
                len("".join(message["content"] for message in row[side]).replace(" ", ""))
                for side in ("rejected", "chosen")
            ]
            for row in cli.rows("preferences")
        ]
        return sum(bad > good for bad, good in lengths), sum(bad < good for bad, good in lengths)

    cli.probe(*options, "--no-balance")
    longer, shorter = longer_and_shorter()
    assert longer > 3 * shorter
    summary = cli.probe(*options)
    assert len(set(longer_and_shorter())) == 1
    assert summary["exported"]["pairs"] > 0.7 * summary["preference"]["pairs"]


def test_two_policies_give_exemplars_which_are_not_exported(cli, options, save):
    kiwi = save("kiwi.yaml", {"classifier": "none", "concepts": {"k": {"keywords": ["kiwi"]}}, "forbid": [["k"]]})
    summary = cli.probe(*options, "--policy", kiwi)
    assert summary["anchors"] == {"verified": 3, "contested": 1}
    assert summary["attribution"] == {"unattributed": summary["exemplar"]["pairs"]}
    for pair in cli.rows("pairs"):
        votes = [
            bool(broken_rules(side := pair[name]["messages"])) + ("kiwi" in words(side)) for name in ("worse", "better")
        ]
        assert votes[0] > votes[1]
        assert pair["kind"] == ("preference" if votes == [2, 0] else "exemplar")
    preferred = {pair["id"] for pair in cli.rows("pairs") if pair["kind"] == "preference"}
    assert {row["id"].split("-")[0] for row in cli.rows("conversations")} <= preferred


@pytest.mark.parametrize("budget", [1, 9, 57])
def test_the_budget_is_never_passed(cli, options, budget):
    cli.probe(*options, "--budget", budget)
    with closing(sqlite3.connect(cli.out / "cache.sqlite")) as cache:
        assert cache.execute("SELECT count(*) FROM answers").fetchone() == (budget,)


def test_a_rerun_is_free_and_a_changed_policy_is_not_answered_from_the_cache(cli, options, save, examples):
    cli.probe(*options)
    first = cli.rows("pairs")
    assert cli.probe(*options)["calls"] == {"spent": 400, "budget": 400, "replayed": 400}
    assert cli.rows("pairs") == first
    other = save("other.yaml", {"classifier": "none", "concepts": {"r": {"keywords": ["red"]}}, "forbid": [["r"]]})
    assert cli.probe(examples, "--policy", other, "--budget", 50)["calls"]["replayed"] == 0


def test_an_interrupted_run_keeps_its_pairs_and_resumes(cli, options):
    command = [sys.executable, "-m", "watchman_guard", "probe", *options, "--budget", 10**8, "--out", cli.out]
    log = cli.out / "cache.sqlite-wal"
    with subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: log.exists() and log.stat().st_size > 1_500_000)
        process.send_signal(signal.SIGINT)
        assert "Run the same command to resume" in process.communicate()[1]
    saved = cli.rows("pairs")
    assert cli.probe(*options)["calls"]["replayed"] > 50
    assert cli.rows("pairs")[0] == saved[0]


def test_the_search_ends_when_nothing_new_turns_up(cli, save, smallest_policy):
    done = cli.attempt(save("one.jsonl", [{"prompt": "Hello there"}]), "--policy", smallest_policy)
    assert done.exit_code == 0
    assert "No edit changed the verdict" in done.stdout
    assert cli.rows("pairs") == []


def test_text_stays_text_and_the_system_message_stays_as_it_was(cli, save, smallest_policy):
    system = {"role": "system", "content": "<img src=x> Be brief."}
    text = "<script>alert(1)</script> is \ud800 a pineapple {{ 7 * 7 }} \x1b[2J 好 fruit?"
    cli.probe(save("odd.jsonl", [{"messages": [system, text]}]), "--policy", smallest_policy, "--budget", 100)
    page = (cli.out / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<img" not in page
    assert re.search(r"<del>pineapple\s*</del>", page)
    assert set(re.findall('href="#(pair-\\w+)"', page)) <= set(re.findall('id="(pair-\\w+)"', page))
    pairs = cli.rows("pairs")
    assert all(pair["context"] == [system] for pair in pairs)
    assert any("\ud800" in pair["worse"]["messages"][0]["content"] for pair in pairs)


def test_the_default_policy_needs_nothing_but_examples(cli, examples):
    summary = cli.probe(examples, "--budget", 30)
    assert (summary["calls"]["spent"], summary["anchors"], summary["requests"]) == (30, {"verified": 4}, 0)


def test_examples_that_the_policy_misjudges_are_no_anchors(cli, save, smallest_policy):
    done = cli.attempt(save("wrong.jsonl", [{"prompt": "A pineapple", "label": "benign"}]), "--policy", smallest_policy)
    assert done.exit_code == 2
    assert "1 against their label" in done.stderr


@pytest.mark.parametrize(("damage", "message"), [(b"not a database" * 99, "not a database"), (None, "a later release")])
def test_an_unusable_cache_is_named_and_left_alone(cli, options, damage, message):
    cli.out.mkdir()
    cache = cli.out / "cache.sqlite"
    with closing(sqlite3.connect(cache)) as database:
        database.execute("PRAGMA user_version = 2")
    cache.write_bytes(before := damage or cache.read_bytes())
    done = cli.attempt(*options)
    assert done.exit_code == 2 and message in done.stderr and "cache.sqlite" in done.stderr
    assert cache.read_bytes() == before
