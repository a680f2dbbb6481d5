import subprocess
import sys

import pytest

from watchman_guard.core.policy import Policy
from watchman_guard.errors import ConfigError, PolicyError


@pytest.fixture
def load(tmp_path):
    def load_section(text):
        (tmp_path / "policy.yaml").write_text(f"classifier:\n  {text}")
        return Policy.load(tmp_path / "policy.yaml").classifier

    return load_section


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{type: llm, model: m}", "exactly one of `policy` and `constitution`"),
        ("{model: m}", "needs a `type`"),
        ("{type: Llama-Guard}", "needs the key 'model'"),
        ("{type: lama-guard}", "'llama-guard'"),
        ("{type: http, url: localhost:80}", "starts with http://"),
        ("{type: http, url: 'http://me:CANARY@localhost'}", "must not hold a password"),
        ("{type: http, url: 'http://localhost', api_key_env: sk-CANARY}", "not the key itself"),
        ("{type: http, url: 'http://localhost', api_key: CANARY}", "unknown key 'api_key'"),
        ("{type: llm, model: m, policy: p, params: {api_key: CANARY}}", "api_key_env"),
        ("{type: python, function: name}", "package.module:name"),
        ("{type: defender, url: 'http://localhost'}", "needs `model`"),
        ("{type: committee, members: [embedded, embedded], votes: 3}", "never cast 3 votes"),
        ("{type: committee, members: [embedded, embedded], votes: most}", "'majority'"),
        ("{type: committee, members: [embedded, none]}", "members.1"),
        ("{type: cascade, judge: embedded, allow_below: 0.6, refuse_from: 0.5}", "never asked"),
        ("type: cascade\n  judge:\n    type: http\n    url: http://localhost\n    retries: many", "line 6"),
    ],
)
def test_a_wrong_section_is_named(load, section, message):
    with pytest.raises(PolicyError, match=message) as raised:
        load(section)
    assert "CANARY" not in str(raised.value)


def test_params_keep_their_types_and_paths_lie_beside_the_policy(load, tmp_path):
    spec = load("{type: llm, model: m, constitution: c.yaml, params: {a: 0.5, b: [true, no], c: {d: 3}, e: null}}")
    assert spec.params == {"a": 0.5, "b": [True, "no"], "c": {"d": 3}, "e": None}
    assert spec.constitution == tmp_path / "c.yaml"


async def test_a_model_without_a_provider_stops_the_start(build):
    with pytest.raises(ConfigError, match="PROVIDER/MODEL"):
        build({"type": "llama-guard", "model": "Llama-Guard-3-8B"})


def test_a_judge_on_a_compatible_server_imports_no_litellm():
    code = """if True:
        import sys
        from watchman_guard.classifiers.factory import build_classifier
        from watchman_guard.core.specs import Llm
        build_classifier(Llm(model="m", url="http://127.0.0.1:1/v1", policy="p", memory={"prior": "none"}))
        print({"litellm", "torch", "onnxruntime"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
