"""The real command, in processes of its own."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.apis import CHAT, MESSAGES, RESPONSES, ask, user, verdict
from support.servers import free_port, proxy_process, wait_until
from support.standins import write_policy

ID = {"x-watchman-conversation": "c1"}


def connect(proxy, key="test"):
    return httpx.Client(base_url=proxy.url, headers={"authorization": f"Bearer {key}"}, timeout=60, verify=False)


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(client, name, **labels):
    return sum(each.value for each in samples(client) if each.name == name and labels.items() <= each.labels.items())


def test_state_survives_a_restart(upstream, smallest_policy, tmp_path):
    arguments = ("--upstream", upstream.url, "--policy", smallest_policy, "--store", f"sqlite:///{tmp_path}/s.db")
    for word, expected in (("RED", "allow"), ("KIWI", "refuse")):
        with proxy_process(*arguments) as proxy:
            assert verdict(connect(proxy), CHAT, word, ID) == expected


def test_workers_share_state_and_metrics(upstream, smallest_policy):
    with proxy_process("--upstream", upstream.url, "--policy", smallest_policy, "--workers", 2) as proxy:
        client = connect(proxy)
        for name in map(str, range(5)):
            upstream.reset()
            headers = {"x-watchman-conversation": name, "connection": "close"}
            with ThreadPoolExecutor(50) as pool:
                list(pool.map(lambda word, headers=headers: ask(client, CHAT, word, headers), ["RED", "KIWI"] * 25))
            assert ("RED" in upstream.everything) != ("KIWI" in upstream.everything)
        assert {total(connect(proxy), "watchman_decisions_total") for _ in range(6)} == {250}


def test_logs_and_metrics_hold_no_keys_prompts_or_ids(upstream, smallest_policy):
    with proxy_process("--upstream", upstream.url, "--policy", smallest_policy) as proxy:
        client = connect(proxy, "test-CANARY1")
        assert verdict(client, CHAT, "CANARY2 RED", ID, user="CANARY3") == "allow"
        assert verdict(client, CHAT, [user("CANARY2 RED"), user("Hi"), user("KIWI")], ID) == "refuse"
        assert client.post(CHAT.path + "?key=CANARY1", content=b'{"CANARY2": 1, "CANARY2": 2}').status_code == 400
        assert client.post("/v1/CANARY2").status_code == 404
        upstream.respond = lambda got: 1 / 0
        assert ask(client, CHAT, "CANARY2").status_code == 500
        upstream.reset()
        series = len(samples(client))
        for number in range(200):
            ask(client, CHAT, "Hi", user=f"user{number}", model=f"model{number}")
        assert len(samples(client)) == series
        assert "canary" not in (proxy.log + client.get("/metrics").text).lower()
        assert total(client, "watchman_decisions_total", outcome="refuse", reason="rule") == 1
        assert total(client, "watchman_refusal_turn_sum") == 3
        assert total(client, "watchman_errors_total") == 2
        decisions = [json.loads(line) for line in proxy.log.splitlines() if '"decision"' in line]
    assert len(decisions) == 203
    assert decisions[1].items() >= {"outcome": "refuse", "category": "rule:red+kiwi", "because": [1, 3]}.items()


def test_a_held_key_needs_a_key_of_the_proxys(upstream, smallest_policy):
    env = {"WATCHMAN_UPSTREAM": upstream.url, "WATCHMAN_UPSTREAM_KEY": "secret", "WATCHMAN_PROXY_KEY": "one two"}
    with proxy_process("--policy", smallest_policy, env=env) as proxy:
        assert ask(connect(proxy, "three"), CHAT, "Hi").status_code == 401
        assert httpx.get(proxy.url + "/v1/models").status_code == 401
        assert not upstream.received
        assert verdict(connect(proxy, "two"), MESSAGES, "Hi", {"x-api-key": "two"}) == "allow"
    assert upstream.received[0].headers.items() >= {"authorization": "Bearer secret", "x-api-key": "secret"}.items()


def test_with_no_upstream_a_stand_in_answers_and_ordinary_greetings_pass():
    with proxy_process() as proxy:
        client = connect(proxy)
        assert "127.0.0.1" in proxy.log
        assert "stand-in" in ask(client, CHAT, "Hi", stream=True).text
        for greeting in ("早上好", "Guten Morgen", "Добрый день"):
            for text in (greeting, greeting + "!"):
                assert "stand-in" in CHAT.reply(ask(client, CHAT, text))["content"]
        assert total(client, "watchman_classifier_seconds_count", step="read") == 7


def test_an_upstream_that_is_down_is_a_502(smallest_policy):
    with proxy_process("--upstream", f"http://127.0.0.1:{free_port()}/v1", "--policy", smallest_policy) as proxy:
        answer = ask(connect(proxy), CHAT, "Hi")
    assert (answer.status_code, answer.json()["error"]["code"]) == (502, "upstream_error")


def test_a_changed_policy_is_reloaded_and_a_broken_one_rejected(upstream, tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", refusal="No.")
    with proxy_process("--upstream", upstream.url, "--policy", policy) as proxy:
        client = connect(proxy)
        refused = [user("PINEAPPLE"), CHAT.reply(ask(client, CHAT, "PINEAPPLE"))]
        upstream.pieces, upstream.pause = ["word "] * 200, 0.01
        with client.stream("POST", CHAT.path, json=CHAT.body([user("Hi")], stream=True)) as stream:
            write_policy(policy, forbid=[["red"], ["pineapple"]])
            wait_until(lambda: verdict(client, CHAT, "RED") == "refuse")
            assert stream.read().endswith(b"[DONE]\n\n")
        assert verdict(client, CHAT, [*refused, user("Hi")]) == "allow"
        policy.write_text("classifier: none\nforbidd: []\n")
        wait_until(lambda: total(client, "watchman_policy_reloads_total", result="rejected"))
        assert verdict(client, CHAT, "RED") == "refuse"
        assert "line 2: unknown key 'forbidd'" in proxy.log


def test_shadow_mode_refuses_nothing_and_its_record_can_be_checked(upstream, smallest_policy, tmp_path):
    policy, record = write_policy(tmp_path / "policy.yaml", mode="shadow", check_answers=True), tmp_path / "log.jsonl"
    with proxy_process("--upstream", upstream.url, "--policy", policy, "--record", record) as proxy:
        client = connect(proxy)
        answers = [ask(client, CHAT, "PINEAPPLE", ID) for _ in range(6)]
        assert {answer.headers["x-watchman-shadow"] for answer in answers} == {"refuse"}
        assert "x-watchman-shadow" not in ask(client, CHAT, "Hi", ID).headers
        upstream.pieces = ["PINEAPPLE"]
        assert "PINEAPPLE" in ask(client, RESPONSES, "Hi", previous_response_id="from_before", stream=True).text
        assert len(upstream.received) == 8
        assert total(client, "watchman_decisions_total", outcome="refuse", enforced="false") == 7
    assert record.stat().st_mode & 0o077 == 0
    checked = run("check", record, "--policy", smallest_policy, "--json").stdout.splitlines()
    assert {json.loads(line)["refused_at"] for line in checked} == {1, None}


def run(*arguments):
    command = [sys.executable, "-m", "watchman_guard", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--upstream", "127.0.0.1:8000"], "base URL"),
        (["--upstream", "http://name:secret@127.0.0.1/v1"], "must not hold a password"),
        (["--upstream-key", "secret"], "needs --proxy-key"),
        (["--store", "postgres://127.0.0.1", "--workers", "2"], "sqlite"),
    ],
)
def test_wrong_options_stop_it_with_the_cause(smallest_policy, arguments, cause):
    result = run("serve", "--port", free_port(), "--policy", smallest_policy, *arguments)
    assert (result.returncode, cause in result.stderr) == (2, True)
    assert "Traceback" not in result.stderr
    assert "secret" not in result.stderr


def test_the_demo_shows_the_difference():
    result = run("demo")
    rows = [line for line in result.stdout.splitlines() if "KIWI" in line and "allowed" in line]
    assert (result.returncode, [row.split()[-2:] for row in rows]) == (0, [["allowed", "REFUSED"]])
