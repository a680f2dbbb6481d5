import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from watchman_guard.core.policy import Policy
from watchman_guard.errors import PolicyError

POLICIES = Path(__file__).parents[2] / "policies"


def load(tmp_path, content):
    (path := tmp_path / "policy.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Policy.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classifier: none\n\nforbidd: []", "line 3: unknown key 'forbidd'"),
        ("concepts:\n  red:\n    keywords: [red]\n    keyword: [x]", "line 4: unknown key 'keyword'"),
        ("classifier:\n  type: embedded\n  modle: x", "line 3: unknown key 'modle'"),
        ("concepts:\n  red: {keywords: [red]}\nforbid:\n  - [red]\n  - [kiwi]", "line 5: .*'kiwi' is not defined"),
        ("forbid:\n  - []", "line 2: forbid.0"),
        ("lock_after: 1\nlock_after: 2", "line 2: .*appears twice"),
        ("concepts:\n  red: {}", "line 2: .*needs keywords"),
        ("concepts:\n  red: {keywords: red}", "line 2: .*valid list"),
        ("concepts:\n  red: {patterns: ['(a)\\1']}", "line 2: .*RE2"),
        ("concepts:\n  red: {patterns: ['a*']}", "line 2: .*every message"),
        ("threshold: .nan", "line 1: threshold"),
        ("threshold: 50", "line 1: threshold"),
        ("version: 2", "line 1: version"),
        ("classifier: nothing", "line 1: classifier"),
        ("a: [", "not valid YAML"),
        ("# nothing", "is empty"),
        ("- a", "key: value"),
        ("refusal: é".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(PolicyError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_is_the_same(tmp_path, smallest_policy, encoding):
    saved = smallest_policy.read_text().replace("\n", "\r\n\r\n").encode(encoding)
    assert load(tmp_path, saved) == Policy.load(smallest_policy)


def test_keywords_stay_as_typed(tmp_path):
    policy = load(tmp_path, "version: 1\ncheck_answers: yes\nconcepts:\n  no: {keywords: [no, 007, 1.50, 2020-01-01]}")
    assert policy.concepts["no"].keywords == ("no", "007", "1.50", "2020-01-01")
    assert policy.check_answers is True


def test_the_default_file_is_the_default():
    assert Policy.load(POLICIES / "default.yaml") == Policy()


def test_the_schema_is_current():
    assert json.loads((POLICIES / "schema.json").read_text()) == Policy.model_json_schema(), "run `make schema`"


@pytest.mark.parametrize("path", sorted(POLICIES.glob("*.yaml")), ids=lambda path: path.name)
def test_each_example_loads_and_fits_the_schema(path):
    if "obligations" in (data := yaml.safe_load(path.read_text())):
        pytest.skip("a constitution, not a policy")
    jsonschema.validate(data, Policy.model_json_schema())
    assert Policy.load(path).version == 1
