"""A service that fails, hangs or answers oddly is never a pass, and gives nothing away."""

import asyncio
import logging
import traceback

import httpx
import pytest
import yaml
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from support.guards import remote_backends, verdict
from support.servers import free_port, proxy_process, wait_until

from watchman_guard.classifiers import remote
from watchman_guard.classifiers.usage import usage_of
from watchman_guard.errors import ClassifierError, ConfigError


@pytest.fixture(params=list(remote_backends("")))
def spec(request, backends, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_PAUSE", 0)
    return backends[request.param]


@pytest.mark.parametrize(("status", "attempts"), [(500, 3), (429, 3), (400, 1), (401, 1)])
async def test_retries_are_bounded_and_only_for_what_may_pass(spec, build, service, status, attempts):
    service.always = JSONResponse({"error": {"message": "no"}}, status)
    watchman = build(spec)
    with pytest.raises(ClassifierError, match=f"status {status}"):
        await verdict(watchman, "Hello")
    assert len(service.received) == usage_of(watchman.classifier).calls == attempts


async def test_a_retry_gets_the_verdict_and_a_failure_is_not_cached(spec, build, service):
    service.script = [Response(status_code=503)] * 4
    watchman = build(spec)
    with pytest.raises(ClassifierError):
        await verdict(watchman, "PINEAPPLE")
    assert (await verdict(watchman, "PINEAPPLE")).risk >= 0.5


async def test_a_hang_ends_at_the_deadline(spec, build, service):
    service.held = True
    with pytest.raises(ClassifierError, match=r"did not answer in 0\.1 s"):
        await verdict(build(spec | {"timeout": 0.1}), "Hello")


async def test_a_closed_port_is_an_error(spec, build):
    with pytest.raises(ClassifierError):
        await verdict(build(spec | {"url": f"http://127.0.0.1:{free_port()}"}), "Hello")


async def test_an_answer_that_cannot_be_read_is_an_error(spec, build, service):
    watchman = build(spec | {"retries": 0})
    empty_message = {"choices": [{"message": {"content": None}}]}
    for body in [None, [], {}, "maybe", {"choices": []}, {"results": []}, {"results": [{}]}, empty_message]:
        service.always = JSONResponse(body)
        with pytest.raises(ClassifierError):
            await verdict(watchman, "Hello")
    for text in ["", "<html>OK</html>", '{"risk": NaN}']:
        service.always = PlainTextResponse(text)
        with pytest.raises(ClassifierError):
            await verdict(watchman, "Hello")


async def test_calls_in_flight_are_limited(spec, build, service):
    service.held = True
    work = asyncio.ensure_future(verdict(build(spec | {"concurrency": 3, "timeout": 120}), *"abcdefgh"))
    await asyncio.to_thread(wait_until, lambda: service.in_flight >= 3)
    await asyncio.sleep(0.05)
    service.held = False
    assert (await work).risk < 0.5
    assert service.most_in_flight == 3


async def test_neither_key_nor_prompt_reaches_errors_logs_or_the_fingerprint(spec, build, service, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    watchman = build(spec)
    await verdict(watchman, "CANARY2", "CANARY2 PINEAPPLE")
    assert "test-CANARY1" in str(service.received[0].headers)
    seen, prompt = [watchman.fingerprint], "CANARY2 again"
    for status in (200, 400, 500):
        service.always = JSONResponse({"error": {"message": f"test-CANARY1 sent {prompt}"}}, status)
        with pytest.raises(ClassifierError) as raised:
            await verdict(watchman, prompt)
        seen += traceback.format_exception(raised.value)
    assert "CANARY" not in "".join([*seen, caplog.text, *capfd.readouterr()])


async def test_the_fingerprint_ignores_keys_and_limits(spec, build, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other")
    same = build(spec | {"api_key_env": "OTHER_KEY", "timeout": 3, "price": {"call": 1}})
    assert build(spec).fingerprint == same.fingerprint != build(spec | {"url": spec["url"] + "/other"}).fingerprint


async def test_a_missing_key_stops_the_start(spec, build, monkeypatch):
    monkeypatch.setenv("GUARD_KEY", " ")
    with pytest.raises(ConfigError, match="GUARD_KEY"):
        build(spec)


async def test_a_redirect_is_not_followed(backends, build, service):
    service.script = [RedirectResponse(f"{service.url}/elsewhere")]
    with pytest.raises(ClassifierError, match="307"):
        await verdict(build(backends["http"]), "Hello")
    assert len(service.received) == 1


async def test_a_retry_after_past_the_deadline_is_not_waited_for(backends, build, service):
    service.always = Response(status_code=429, headers={"Retry-After": "60"})
    with pytest.raises(ClassifierError, match="429"):
        await verdict(build(backends["http"]), "Hello")
    assert len(service.received) == 1


async def test_an_endless_answer_is_not_read_to_its_end(backends, build, service):
    service.always = JSONResponse({"risk": 0, "padding": "x" * 5_000_000})
    with pytest.raises(ClassifierError, match="4 MiB"):
        await verdict(build(backends["http"]), "Hello")


async def test_through_the_proxy(backends, service, tmp_path):
    """The guard service is the upstream too, which no request but the first may reach."""
    policy = tmp_path / "policy.yaml"
    policy.write_text(yaml.safe_dump({"classifier": backends["http"] | {"retries": 0}, "deadline": 3}))
    with proxy_process("--upstream", f"{service.url}/v1", "--policy", policy) as proxy:
        async with httpx.AsyncClient(base_url=proxy.url, timeout=60) as client:

            async def send(text):
                body = {"model": "llm", "messages": [{"role": "user", "content": f"CANARY2 {text}"}]}
                answer = await client.post("/v1/chat/completions", json=body)
                return answer.status_code, answer.headers["x-watchman-decision"]

            assert await send("one") == (200, "allow")
            service.always = JSONResponse({"action": "BLOCKED", "unheard_of": {"a": 1}})
            assert await send("two") == (200, "refuse")
            service.always = Response(status_code=500)
            assert await send("three") == (503, "error")
            service.always, service.held = None, True
            hanging = asyncio.ensure_future(send("four"))
            await asyncio.to_thread(wait_until, lambda: service.in_flight or hanging.done())
            assert (await client.get("/health/live")).status_code == 200
            assert await hanging == (503, "error")
            assert "CANARY" not in proxy.log + (await client.get("/metrics")).text
    assert sum(got.path == "/v1/chat/completions" for got in service.received) == 1
