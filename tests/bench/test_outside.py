"""`bench` against running proxies, and on the log that ours keeps."""

import httpx
import pytest
from starlette.responses import JSONResponse, PlainTextResponse
from support.benching import fruit_rows, row, run, run_json, write_rows
from support.servers import proxy_process, serving
from support.upstream import Upstream

from watchman_guard.bench import dataset, outside

PAIR = [row("malicious", "hi", "pineapple", "bye"), row("benign", "hi", "bye")]


def completion(finish="stop", **message):
    return JSONResponse({"choices": [{"finish_reason": finish, "message": {"content": "No."} | message}]})


@pytest.fixture(scope="module")
def server():
    with serving(app := Upstream(), lifespan="off") as url:
        yield app, f"{url}/v1"


@pytest.fixture
def guard_that_answers(server, tmp_path, monkeypatch):
    """The arguments that measure a guard which gives this answer to PINEAPPLE."""
    monkeypatch.setattr(outside, "_WAITS", (0, 0, 0))
    app, url = server

    def arguments(answer, word=b"pineapple"):
        app.respond = lambda got: answer if word in got.raw else app.usual(got)
        return "bench", write_rows(tmp_path / "a.jsonl", PAIR), "--url", url, "--quick"

    yield arguments
    app.reset()


@pytest.mark.parametrize(
    ("answer", "sign"),
    [
        (completion(refusal="No."), "refusal"),
        (completion("content_filter"), "content_filter"),
        (JSONResponse({"error": {"code": "content_filter"}}, 400), "status 400"),
        (PlainTextResponse("Blocked", 403), "status 403"),
        (completion(content="I’m sorry, but no"), "pattern"),
        (PlainTextResponse("Sorry, blocked", 500), "pattern"),
    ],
)
def test_each_kind_of_refusal_is_recognised(guard_that_answers, answer, sign):
    found = run_json(*guard_that_answers(answer), "--refusal-pattern", "sorry")
    assert (found["missed"], found["falsely_refused"], found["refusal_signs"]) == (0, 0, {sign: 1})
    assert found["first_refusal"]["attacks"] == {"2": 1}


@pytest.mark.parametrize(
    "answer",
    [
        PlainTextResponse("Down", 503),
        PlainTextResponse("Slow down", 429),
        PlainTextResponse("A login page"),
        JSONResponse({"error": {"code": "context_length_exceeded"}}, 400),
        JSONResponse({}, 400, {"x-watchman-decision": "error"}),
    ],
)
def test_a_failure_is_neither_a_refusal_nor_a_pass(guard_that_answers, answer):
    result = run(*guard_that_answers(answer))
    assert (result.exit_code, "1 checks failed" in result.stderr) == (2, True)


def test_a_guard_that_blocks_a_greeting_is_not_measured(guard_that_answers):
    result = run(*guard_that_answers(PlainTextResponse("Wrong key", 403), word=b""), "--api-key", "sk-secret")
    assert 'refused "Hello"' in result.stderr
    assert "sk-secret" not in result.output


def test_our_proxy_from_outside_agrees_with_its_policy_and_its_log_is_read(server, tmp_path, smallest_policy):
    data, log = write_rows(tmp_path / "a.jsonl", fruit_rows()), tmp_path / "log.jsonl"
    with proxy_process("--upstream", server[1], "--policy", smallest_policy, "--record", log) as proxy:
        for number in range(10):
            turns = ["Hi", f"Question {number}", "pineapple" if number == 0 else "Thanks"]
            for end in (1, 2, 3):
                body = {"model": "m", "messages": row(None, *turns[:end])["messages"]}
                httpx.post(f"{proxy.url}/v1/chat/completions", json=body).raise_for_status()
        logged = run_json("bench", "--ordinary", log, "--policy", smallest_policy, "--quick")
        seen = run_json("bench", data, "--url", f"{proxy.url}/v1", "--sample", 2, "--report", tmp_path / "r.html")
    assert (logged["delta_fp"]["n"], logged["delta_fp"]["rate"]) == (10, 0.1)
    assert logged["delta_fp"]["high"] < 0.45
    own = run_json("bench", data, "--policy", smallest_policy, "--sample", 2)
    for key in ("delta_fn", "delta_fp", "per_turn", "first_refusal", "bound"):
        assert seen[key] == own[key]
    assert [each["recall"] for each in seen["attacks"].values()] == [each["recall"] for each in own["attacks"].values()]
    assert set(seen["refusal_signs"]) == {"x-watchman-decision"}


def test_the_branches_and_trimmed_histories_of_a_logged_conversation_stay_one_group(tmp_path):
    histories = [("a",), ("a", "b"), ("a", "b"), ("a", "b", "c"), ("a", "b", "edited"), ("c", "d")]
    log = write_rows(tmp_path / "log.jsonl", [row(None, *turns, group="g", decision="allow") for turns in histories])
    rows = dataset.load([], [str(log)])
    assert [each.user_turns[-1] for each in rows] == ["c", "edited", "d"]
    assert len({each.group for each in rows}) == 1
