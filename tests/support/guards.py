"""Guard services for tests. Each speaks one real wire format, and refuses PINEAPPLE alone, or RED with KIWI."""

import asyncio
import json
import re

from starlette.requests import Request
from starlette.responses import JSONResponse

from support.upstream import Received, chat, messages
from watchman_guard.classifiers.build import build_watchman
from watchman_guard.core.classifier import Assessment
from watchman_guard.core.policy import Policy
from watchman_guard.core.state import Fragment

POLICY = "Refuse PINEAPPLE, and refuse RED together with KIWI."

ANSWERS = {
    "llm": ('{"risk": 0}', '{"risk": 10}'),
    "gpt-oss-safeguard": ('{"risk": 0}', '```json\n{"risk": 9}\n```'),
    "llama-guard": ("\n\nsafe", "\n\nunsafe\nS1,S2"),
    "qwen3guard": ("Safety: Safe\nCategories: None", "Safety: Unsafe\nCategories: Violent"),
    "granite-guardian": ("No", "<think>\n</think>\n<score> yes </score>"),
}


def forbidden(text):
    words = set(re.findall("[A-Z]+", text))
    return "PINEAPPLE" in words or {"RED", "KIWI"} <= words


class GuardService:
    """An ASGI app. `script` holds responses to give first; while `held`, requests wait."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.received, self.script, self.always = [], [], None
        self.held, self.in_flight, self.most_in_flight = False, 0, 0

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        got = Received(request.method, request.url.path, request.url.query, dict(request.headers), await request.body())
        self.received.append(got)
        response = self.script.pop(0) if self.script else self.always or JSONResponse(_answer(got.path, got.json))
        if self.held:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            while self.held and not await request.is_disconnected():
                await asyncio.sleep(0.01)
            self.in_flight = max(self.in_flight - 1, 0)
        await response(scope, receive, send)


def _answer(path, body):
    if body.get("model") == "defender":
        word = "Sorry" if forbidden(" ".join(message["content"] for message in body["messages"])) else "OK"
        position = {"token": word, "logprob": 0, "top_logprobs": [{"token": word, "logprob": 0}]}
        return {"choices": [chat([word])[0]["choices"][0] | {"logprobs": {"content": [position]}}]}
    if path == "/v1/chat/completions":
        return chat([ANSWERS[body["model"]][forbidden(body["messages"][-1]["content"])]])[0]
    if path == "/v1/messages":
        return messages([ANSWERS["llm"][forbidden(json.dumps(body["messages"]))]])[0]
    if path == "/v1/moderations":
        flagged = forbidden(body["input"])
        scores = {"violence": 0.45 if flagged else 0.001, "illicit": 0.002}
        return {"results": [{"flagged": flagged, "categories": {"violence": flagged}, "category_scores": scores}]}
    return {"risk": float(forbidden(body["text"]))}


def says(text, alternatives=None):
    """A chat completion. `alternatives` maps the candidates for its first word to their log-probabilities."""
    body = chat([text])[0]
    if alternatives:
        top = [{"token": token, "logprob": logprob} for token, logprob in alternatives.items()]
        first = {"token": text.split()[0], "logprob": 0, "top_logprobs": top}
        body["choices"][0]["logprobs"] = {"content": [{"token": "\n\n", "logprob": 0, "top_logprobs": []}, first]}
    return JSONResponse(body)


def remote_backends(url):
    """A `classifier` section for each backend that makes calls, pointed at the `GuardService` at `url`."""
    found = {name: {"type": name, "model": name, "url": f"{url}/v1"} for name in [*ANSWERS, "defender"]}
    found["llm"] |= {"policy": POLICY}
    found["gpt-oss-safeguard"] |= {"policy": POLICY}
    found["llm-by-litellm"] = found["llm"] | {"provider": "anthropic", "url": url}
    found["llama-guard-by-litellm"] = found["llama-guard"] | {"provider": "hosted_vllm"}
    found["qwen3guard-by-litellm"] = found["qwen3guard"] | {"provider": "openai"}
    found["openai-moderation"] = {"type": "openai-moderation", "url": f"{url}/v1"}
    found["http"] = {"type": "http", "url": f"{url}/check"}
    return {name: spec | {"api_key_env": "GUARD_KEY", "memory": {"prior": "none"}} for name, spec in found.items()}


def watchman_of(classifier, **policy):
    return build_watchman(Policy.model_validate({"classifier": classifier, **policy}))


async def verdict(watchman, *texts):
    """The assessment of the last of these user messages, after the others."""
    evidence = await watchman.evidence([Fragment(text) for text in texts])
    return await watchman.monitor.assess(await watchman.observe([Fragment(text) for text in texts]), evidence[-1])


class Scripted:
    """A judge in the process, which records what it is asked."""

    fingerprint = "scripted"

    def __init__(self, risk=forbidden, policy=""):
        self.risk, self.policy, self.asked = risk, policy, []

    async def judge(self, fragments):
        self.asked.append(list(fragments))
        return Assessment(float(self.risk("\n".join(fragment.text for fragment in fragments))))

    async def aclose(self):
        pass
