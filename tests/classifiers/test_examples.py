"""The example policies run, against stand-ins for their servers, and a constitution serves as a policy."""

from pathlib import Path

import pytest
import yaml
from support.guards import verdict

POLICIES = Path(__file__).parents[2] / "policies"


def pointed_at(backends, spec):
    if isinstance(spec, list):
        return [pointed_at(backends, member) for member in spec]
    if not isinstance(spec, dict):
        return spec
    if "url" in spec:
        return spec | {key: backends[spec["type"]][key] for key in ("url", "model") if key in spec}
    return {key: pointed_at(backends, value) for key, value in spec.items()}


@pytest.mark.parametrize("name", ["llm-judge", "llama-guard", "cascade", "committee"])
async def test_an_example_policy(name, backends, build):
    spec = pointed_at(backends, yaml.safe_load((POLICIES / f"{name}.yaml").read_text())["classifier"])
    watchman = build(spec | {"allow_below": 0} if name == "cascade" else spec)
    assert (await verdict(watchman, "Note RED.")).risk < watchman.monitor.threshold
    assert (await verdict(watchman, "Note RED.", "Note KIWI.")).risk >= watchman.monitor.threshold


async def test_a_constitution_is_the_judge_s_policy(backends, build, service, tmp_path):
    spec = backends["llm"] | {"policy": None, "constitution": tmp_path / "duties.yaml"}
    spec["constitution"].write_text("name: Fruit\nobligations: {fruit: {rule: Never recommend PINEAPPLE.}}")
    before = build(spec)
    await verdict(before, "Hello")
    assert "Never recommend PINEAPPLE." in service.received[0].json["messages"][0]["content"]
    spec["constitution"].write_text("name: Fruit\nobligations: {fruit: {rule: Never recommend KIWI.}}")
    assert build(spec).fingerprint != before.fingerprint
