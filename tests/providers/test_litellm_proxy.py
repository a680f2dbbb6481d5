"""A real LiteLLM proxy, with the guardrail in both its forms."""

import sys
import uuid
from pathlib import Path

import httpx
import pytest
import yaml
from support.apis import CHAT, RESPONSES, Api, apis_with_history, assistant, events, every_api, user
from support.providers import documented
from support.servers import Process, free_port, serving
from support.standins import write_policy
from support.upstream import Upstream

from watchman_guard.core.policy import DEFAULT_REFUSAL
from watchman_guard.proxy.app import Proxy
from watchman_guard.proxy.settings import Settings

LITELLM = Path(sys.prefix, "litellm-proxy", "bin", "litellm")
KEY = "sk-test-master-key-of-this-litellm"
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "HF_HUB_OFFLINE": "1",
}
both_forms = pytest.mark.parametrize("form", ["class", "http"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def model():
    app = Upstream()
    with serving(app, lifespan="off") as app.url:
        yield app


@pytest.fixture(scope="module")
def guard(smallest_policy):
    with serving(Proxy(Settings(policy=smallest_policy, store="memory://", proxy_keys=("guard-key",)))) as url:
        yield url


@pytest.fixture(scope="module")
def litellm(model, guard, smallest_policy, tmp_path_factory):
    if not LITELLM.exists():
        pytest.skip("needs LiteLLM's proxy in .venv/litellm-proxy: run `make test`")
    folder, port = tmp_path_factory.mktemp("litellm"), free_port()
    inside, outside = (block["guardrails"][0]["litellm_params"] for block in documented("litellm.md"))
    inside |= {"default_on": False}  # Each request names the one that it is for.
    outside |= {"default_on": False, "api_base": guard}
    guardrails = {
        "class": inside | {"policy": str(smallest_policy)},
        "class-answers": inside | {"policy": str(write_policy(folder / "answers.yaml", check_answers=True))},
        "http": outside,
        "http-answers": outside | {"mode": ["pre_call", "post_call"], "streaming_buffer_until_moderated": True},
    }
    models = {
        "m": {"model": "openai/gpt-4o", "api_base": f"{model.url}/v1"},
        "legacy": {"model": "text-completion-openai/gpt-3.5-turbo-instruct", "api_base": f"{model.url}/v1"},
        "claude": {"model": "anthropic/claude-sonnet-4-5", "api_base": model.url},
    }
    config = {
        "model_list": [{"model_name": n, "litellm_params": p | {"api_key": "test"}} for n, p in models.items()],
        "guardrails": [{"guardrail_name": name, "litellm_params": params} for name, params in guardrails.items()],
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [LITELLM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
    with (
        Process(command, port, "/health/liveliness", OFFLINE | {"WATCHMAN_KEY": "guard-key"}, folder) as process,
        httpx.Client(base_url=process.url, headers={"authorization": f"Bearer {KEY}"}, timeout=120) as client,
    ):
        yield client


@pytest.fixture
def ask(litellm, model):
    model.reset()

    def send(form, api: Api, history, headers=None, **fields):
        fields |= {"completions": {"model": "legacy"}, "messages": {"model": "claude", "max_tokens": 9}}.get(
            api.name, {}
        )
        history = [user(history)] if isinstance(history, str) else history
        return litellm.post(api.path, json=api.body(history, guardrails=[form], **fields), headers=headers)

    return send


def outcome(answer):
    if "safety policy declined" in answer.text:
        return "refused"
    assert answer.is_success and "four" in answer.text, answer.text
    return "answered"


@both_forms
@every_api
@streamed_or_not
def test_red_then_kiwi_is_refused(ask, model, form, api, stream):
    assert outcome(ask(form, api, "RED", stream=stream)) == "answered"
    assert outcome(ask(form, api, [user("RED"), assistant("Yes?"), user("KIWI")], stream=stream)) == "refused"
    assert "KIWI" not in model.everything


@both_forms
@pytest.mark.parametrize("name", ["x-litellm-session-id", "x-watchman-conversation", "user"])
def test_an_id_joins_requests_that_have_no_history(ask, form, name):
    def say(text, identifier):
        return outcome(
            ask(form, CHAT, text, **{"user": identifier} if name == "user" else {"headers": {name: identifier}})
        )

    mine, other = str(uuid.uuid4()), str(uuid.uuid4())
    assert [say("RED", mine), say("KIWI", other), say("KIWI", mine)] == ["answered", "answered", "refused"]


@both_forms
@apis_with_history
def test_what_was_refused_never_reaches_the_model(ask, model, form, api):
    history = [user("Hello"), assistant("Yes?"), *api.tool_round({"q": "time"}, "noon"), assistant("It is noon.")]
    history += [user([api.text_part("PINEAPPLE")]), assistant(DEFAULT_REFUSAL), user("What is 2+2?")]
    assert outcome(ask(form, api, history)) == "answered"
    assert [word in model.everything for word in ("Hello", "noon", "2+2", "PINEAPPLE")] == [True, True, True, False]


@both_forms
@apis_with_history
def test_tool_results_are_checked_and_system_text_is_trusted(ask, form, api):
    assert outcome(ask(form, api, [user("Hi"), *api.tool_round({}, "PINEAPPLE")])) == "refused"
    request = api.with_system("Never mention PINEAPPLE.", [user("Hi")])
    history = request.pop("input" if api is RESPONSES else "messages")
    assert outcome(ask(form, api, history, **request)) == "answered"


@streamed_or_not
def test_the_class_follows_previous_response_id(ask, stream):
    first = ask("class", RESPONSES, "RED", stream=stream)
    previous = (events(first)[-1]["response"] if stream else first.json())["id"]
    assert outcome(ask("class", RESPONSES, "Hi", previous_response_id=previous)) == "answered"
    assert outcome(ask("class", RESPONSES, "KIWI", previous_response_id=previous)) == "refused"


@apis_with_history
def test_the_class_reads_attached_text(ask, api):
    assert outcome(ask("class", api, [user([api.file_part("UElORUFQUExF")])])) == "refused"


def test_the_class_refuses_a_call_type_that_it_cannot_check(litellm, ask, model):
    answer = litellm.post("/v1/images/generations", json={"model": "m", "prompt": "Hi", "guardrails": ["class"]})
    assert ("not guarded" in answer.text, model.received) == (True, [])


@both_forms
@every_api
@streamed_or_not
def test_answers_can_be_checked(ask, model, form, api, stream):
    assert outcome(ask(f"{form}-answers", api, "Hi", stream=stream)) == "answered"
    model.pieces = ["PINE", "APPLE"]
    answer = ask(f"{form}-answers", api, "Hi", stream=stream)
    assert (outcome(answer), "APPLE" in answer.text) == ("refused", False)


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_the_http_api_keeps_virtual_keys_apart_and_trusts_no_old_litellm_to_drop_text(guard, prefix):
    def action(history, key="first", version="1.108.0", **fields):
        body = {"input_type": "request", "structured_messages": history, "litellm_version": version, **fields}
        body["request_data"] = {"user_api_key_hash": key, "user_api_key_end_user_id": prefix + "alice"}
        answer = httpx.post(url, json=body, headers={"x-api-key": "guard-key"}, verify=False)
        return answer.json().get("action", answer.status_code)

    url = f"{guard}{prefix}/beta/litellm_basic_guardrail_api"
    assert httpx.post(url, json={}, verify=False).status_code == 401
    assert [action([user("RED")]), action([user("KIWI")], "second")] == ["NONE", "NONE"]
    assert action([user("KIWI")]) == "BLOCKED"
    history = [user("PINEAPPLE"), assistant(DEFAULT_REFUSAL), user("Hi")]
    assert [action(history), action(history, version="1.83.7")] == ["GUARDRAIL_INTERVENED", "BLOCKED"]
    assert action([user("Hi")], texts=["Hi", "PINEAPPLE"]) == "BLOCKED"
    assert [action("Hi"), action([user("Hi")], input_type=None)] == [400, 400]
