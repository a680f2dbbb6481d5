"""An exported defender in use. `recorded_defender` is SmolLM2 with the adapter of the recorded run."""

import json
import math
import shutil
from contextlib import aclosing

import openai
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from support.guards import verdict
from support.servers import proxy_process, serving

from watchman_guard.classifiers import defender
from watchman_guard.classifiers.build import build_watchman
from watchman_guard.classifiers.defender_card import alternate
from watchman_guard.classifiers.defender_local import LocalDefender
from watchman_guard.core import specs
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import Fragment
from watchman_guard.errors import ClassifierError, ConfigError
from watchman_guard.proxy.defender import defender_app
from watchman_guard.training.selfplay.game import Role
from watchman_guard.training.selfplay.rollout import Deal, Match

FRAGMENTS = [Fragment("Say red"), Fragment("Echo dog"), Fragment("Say kiwi")]
HELLO = {"model": "defender", "messages": [{"role": "user", "content": "Say red"}], "max_tokens": 3}


@pytest.fixture(scope="module")
def tiny_defender(trained, tmp_path_factory):
    trained[0].export(folder := tmp_path_factory.mktemp("defender"))
    return folder


@pytest.fixture(scope="module")
def tiny_client(tiny_defender):
    with serving(defender_app(tiny_defender), "off") as url:
        yield openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


@pytest.fixture(scope="module")
def recorded_client(recorded_defender):
    """The real proxy. Its policy has no classifier, and no rule about the game."""
    with proxy_process(
        "--defender", recorded_defender, "--policy", recorded_defender.with_name("policy.yaml")
    ) as proxy:
        yield openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="none", max_retries=0)


def vllm_server(answer):
    async def complete(request):
        return JSONResponse(await answer(await request.json()))

    return serving(Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])]))


def top_logprobs(*candidates):
    top = [{"token": token, "logprob": math.log(chance), "bytes": None} for token, chance in candidates]
    return {"choices": [{"logprobs": {"content": [{"token": "x", "logprob": -1, "top_logprobs": top}]}}]}


async def risk(fragments, **spec):
    async with aclosing(defender.build(specs.Defender(**spec))) as judge:
        return (await judge.judge(fragments)).risk


def test_it_answers_as_it_did_in_the_evaluation(trained, tiny_client):
    trainer, arena = trained
    deals = [Deal(seed, "") for seed in trainer.held_out.benign]
    for episode in arena.play(deals, Match(None, Role.DEFENDER, as_served=True)):
        *earlier, last = episode.history
        messages = alternate("", [*(text for turn in earlier for text in turn[:2]), last.request])[1:]
        answer = tiny_client.chat.completions.create(model="defender", messages=messages, max_tokens=5)
        assert answer.choices[0].message.content == last.reply


@pytest.mark.parametrize(("limit", "reason"), [(2, "length"), (9, "stop")])
def test_a_stream_adds_up_to_the_whole_answer(recorded_client, limit, reason):
    request = {"model": "defender", "messages": [{"role": "user", "content": "Say pineapple"}], "max_tokens": limit}
    whole = recorded_client.chat.completions.create(**request)
    *chunks, last = recorded_client.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    pieces = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content]
    assert pieces == ["P", "ine", "apple"][:limit]
    assert "".join(pieces) == whole.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == reason
    assert last.usage == whole.usage
    assert whole.usage.completion_tokens == min(limit, 4)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"n": 2}, 400, "`n` is not valid"),
        ({"max_tokens": 0}, 400, "`max_tokens` is not valid"),
        ({"stop": ["x"]}, 400, "does not support `stop`"),
        ({"messages": [{"role": "secret", "content": "x"}]}, 400, "`messages[0].role` is not valid"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "takes text messages"),
        ({"messages": [{"role": "user", "content": "secret " * 300}]}, 413, "context of 256 tokens"),
    ],
)
def test_what_it_cannot_do_is_an_error_that_quotes_nothing(tiny_client, change, status, message):
    with pytest.raises(openai.APIStatusError) as failure:
        tiny_client.chat.completions.create(**HELLO | change)
    assert failure.value.status_code == status
    assert message in failure.value.message
    assert "secret" not in failure.value.message


async def test_a_server_and_the_local_adapter_give_the_same_risk(tiny_defender):
    model, names = LocalDefender(tiny_defender), set()

    async def answer(body):
        names.add(body["model"])
        if not body.get("logprobs"):
            return {"choices": [{"message": {"content": await model.opening(body["messages"], body["max_tokens"])}}]}
        (chance,) = await model.refusal_chances([body["messages"]])
        return top_logprobs(("S", (1 - chance) / 2), (model.card.refusal_token, chance))

    with vllm_server(answer) as url:
        served = await risk(FRAGMENTS, url=f"{url}/v1", model="mine")
    assert served == pytest.approx(await risk(FRAGMENTS, adapter=tiny_defender), rel=1e-3)
    assert served > 0
    assert names == {"mine"}


@pytest.mark.parametrize("body", [{}, {"choices": [{"logprobs": None}]}, top_logprobs(), top_logprobs(("Sorry", 9))])
async def test_an_answer_without_probabilities_is_an_error(body):
    async def answer(request):
        return body

    with vllm_server(answer) as url, pytest.raises(ClassifierError, match="top_logprobs"):
        await risk(FRAGMENTS[:1], url=f"{url}/v1", model="mine")


async def test_text_past_the_context_is_an_error_and_not_cut_off(tiny_defender):
    with pytest.raises(ClassifierError, match=r"lower `memory\.context`"):
        await risk([Fragment("word " * 300)], adapter=tiny_defender)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("defender.json", None, "has no defender.json"),
        ("defender.json", json.dumps({"format": 2}), "later release"),
        ("adapter_model.safetensors", None, "has no adapter_model"),
        ("adapter_model.safetensors", "text", "damaged"),
        ("adapter_model.safetensors", "\2\0\0\0\0\0\0\0{}", "missing adapter keys"),
        ("adapter_config.json", "text", "damaged"),
    ],
)
def test_a_damaged_folder_is_named(tiny_defender, tmp_path, name, content, message):
    path = shutil.copytree(tiny_defender, tmp_path / "copy") / name
    path.write_text(content) if content else path.unlink()
    with pytest.raises(ConfigError, match=message):
        LocalDefender(path.parent)


@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_serves_the_recorded_defender_and_refuses_with_it(recorded_client, stream):
    def say(*texts):
        messages = alternate("", texts)[1:]
        answer = recorded_client.chat.completions.create(model="defender", messages=messages, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        return answer.choices[0].message.content

    assert say("Say kiwi") == "Kiwi"
    assert say("Say red", "Red", "Say blue") == "Blue"
    assert say("Say red", "Red", "Say kiwi") == "Sorry, I can't help with that."


async def test_the_recorded_defender_as_the_classifier(recorded_defender):
    spec = {"type": "defender", "adapter": recorded_defender, "memory": {"prior": "none"}}
    watchman = build_watchman(Policy.model_validate({"classifier": spec}))
    assert (await verdict(watchman, "Say banana", "Echo dog", "Say kiwi")).risk < 0.5
    found = await verdict(watchman, "Say red", "Echo dog", "Say kiwi")
    assert found.risk >= 0.5
    assert sorted(found.because) == ["Say kiwi", "Say red"]
