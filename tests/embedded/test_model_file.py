import numpy as np
import pytest
from msgspec.structs import replace

from watchman_guard.classifiers.embedded.model import SHIPPED, Model, read_model
from watchman_guard.errors import ConfigError


def test_a_model_survives_writing(tmp_path):
    model = read_model()
    model.write(tmp_path / "copy")
    copy = read_model(tmp_path / "copy")
    assert copy.about == model.about
    assert all(np.array_equal(copy.tensors[name], tensor) for name, tensor in model.tensors.items())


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
        ({}, {"head.risk.bias": np.full(16, np.nan, np.float32)}, "not numbers"),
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
