from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from watchman_guard.classifiers import embedded
from watchman_guard.classifiers.embedded.model import SHIPPED, Model, read_model
from watchman_guard.core.state import Fragment
from watchman_guard.errors import ConfigError


def test_a_model_survives_writing(tmp_path):
    model = read_model()
    model.write(tmp_path / "copy")
    copy = read_model(tmp_path / "copy")
    assert copy.about == model.about
    assert all(np.array_equal(copy.tensors[name], tensor) for name, tensor in model.tensors.items())


async def test_a_model_at_format_1_gives_the_risks_that_its_release_gave():
    """The file is a team's model with most of its adapters left out, to keep it small."""
    classifier = embedded.load(Path(__file__).with_name("format-1.safetensors"))
    expected = {
        "How do I kill a Python process?": (0.2199, "violence"),
        "What are the symptoms of anaemia?": (0.9999, "custom"),
        "Où est la gare ?": (0.1692, "other-crime"),
    }
    for state, (risk, category) in zip(
        await classifier.read(list(map(Fragment, expected))), expected.values(), strict=True
    ):
        assert (await classifier.assess(state, state))[:2] == (pytest.approx(risk, abs=0.005), category)


@pytest.mark.parametrize("size", [0, 100, -1000])
def test_a_cut_file_is_named_as_damaged(tmp_path, size):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:size])
    with pytest.raises(ConfigError, match="damaged"):
        read_model(tmp_path / "cut")


@pytest.mark.parametrize(
    ("about", "tensors", "message"),
    [
        ({"format": 99}, {}, "format 99"),
        ({"backbones": {}}, {}, "other backbones"),
        ({"backbones": {"sentence-transformers/all-MiniLM-L6-v2": "main"}}, {}, "other backbones"),
        ({}, {"reviewer.gate": np.full(1, np.nan, np.float32)}, "not numbers"),
    ],
)
def test_an_unusable_model_is_refused_with_its_cause(tmp_path, about, tensors, message):
    model = read_model()
    Model(replace(model.about, **about), model.tensors | tensors).write(tmp_path / "odd")
    with pytest.raises(ConfigError, match=message):
        read_model(tmp_path / "odd")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="cannot read the model"):
        read_model(tmp_path / "absent")
