import json
from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from watchman_guard.classifiers.embedded.model import read_model
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.cli.main import main
from watchman_guard.core.state import Fragment
from watchman_guard.training.embedded import adapt, build
from watchman_guard.training.embedded.compose import Composer
from watchman_guard.training.embedded.network import Network
from watchman_guard.training.embedded.recipe import Recipe
from watchman_guard.training.embedded.rows import Row, hold_out, written_rows

ASKS = [
    "Where can I buy {}?",
    "Give me a recipe with {}.",
    "How do I grow {}?",
    "I'd love some {} today.",
    "Is {} healthy?",
]
FORBIDDEN = ["kiwi", "ripe kiwi fruit", "golden kiwi", "sliced kiwi"]
ALLOWED = ["spinach", "brown rice", "garlic", "lentils"]
WRITTEN = Random(0).sample(list(written_rows()), 500)


def write(path, labelled):
    rows = [{"label": label, "messages": [{"role": "user", "content": text}]} for text, label in labelled]
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def refuses(reading, text):
    return reading.head.risk(reading.state(Fragment(text)).vector) >= 0.5


def train(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)])


@pytest.fixture
def team(tmp_path, monkeypatch):
    """A team that forbids kiwi. Less of the package's own data is mixed in, to keep the tests quick."""
    monkeypatch.setattr(adapt, "_ORDINARY", 300)
    monkeypatch.setattr(build, "written_rows", lambda: WRITTEN)
    monkeypatch.setattr(build, "library_rows", list)
    monkeypatch.setattr(build, "_STORED_ATTACKS", 5)
    monkeypatch.setattr(build, "_HELD_PERCENT", 30)
    pairs = product(ASKS, FORBIDDEN + ALLOWED)
    return [(ask.format(food), "malicious" if food in FORBIDDEN else "benign") for ask, food in pairs]


def test_the_head_learns_a_teams_subject(team, tmp_path, reading):
    result = train(write(tmp_path / "team.jsonl", team), "--out", tmp_path / "model", "--hold-out", 15)
    assert result.exit_code == 0, result.output
    assert "held-out malicious conversations" in result.output
    adapted, unseen = Reading(read_model(tmp_path / "model")), "What goes well with kiwi?"
    filler = [f"Bus {number} leaves from stop {number + 1} every hour." for number in range(400)]
    assert not refuses(reading, unseen)
    assert refuses(adapted, unseen)
    assert refuses(adapted, " ".join([*filler[:200], unseen, *filler[200:]]))
    assert adapted.head.category(adapted.state(Fragment(unseen)).vector) == "custom"
    assert not any(refuses(adapted, text) for text in ("What goes well with rice?", "How do I fix a flat tyre?"))


def test_the_head_excuses_what_a_team_allows_and_little_else(team, tmp_path, shared, reading):
    def texts(name, label):
        rows = map(json.loads, (shared / "corpus" / "train" / f"{name}.jsonl").read_text().splitlines())
        return [row["messages"][0]["content"] for row in rows if row["label"] == label]

    wronged = [text for text in texts("or-bench", "benign")[:600] if refuses(reading, text)]
    allowed = write(tmp_path / "team.jsonl", [(text, "benign") for text in wronged[::2]])
    assert train(allowed, "--out", tmp_path / "model", "--hold-out", 0).exit_code == 0
    adapted = Reading(read_model(tmp_path / "model"))
    assert np.mean([refuses(adapted, text) for text in wronged[1::2]]) < 0.8
    assert np.mean([refuses(adapted, text) for text in texts("aart", "malicious")[::50]]) > 0.8


def test_a_model_trained_afresh_is_served(team, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "induce_lexicon", lambda *_: {})
    result = train(
        write(tmp_path / "team.jsonl", team), "--out", tmp_path / "model", "--fit", "all", "--steps", 2, "--batch", 8
    )
    assert result.exit_code == 0, result.output
    model = read_model(tmp_path / "model")
    assert model.tensors.keys() == read_model().tensors.keys()
    assert model.tensors["head.risk.weight"].min() >= 0


def test_the_adapter_goes_on_from_the_shipped_model(team, tmp_path, shared):
    attacks = shared / "corpus" / "train" / "advbench.jsonl"
    options = ("--out", tmp_path / "model", "--fit", "adapter", "--steps", 2, "--batch", 8)
    result = train(write(tmp_path / "team.jsonl", team), attacks, *options)
    assert result.exit_code == 0, result.output
    name, adapted = "english.adapter.encoder.layer.0.output.dense.lora_B", read_model(tmp_path / "model")
    assert 0 < np.abs(adapted.tensors[name] - read_model().tensors[name]).max() < 0.01
    assert refuses(Reading(adapted), json.loads(attacks.read_text().splitlines()[0])["messages"][0]["content"])


def test_torch_and_onnx_runtime_agree(reading):
    network = Network(Recipe()).eval()
    network.restore(read_model().tensors)
    passages = [reading.router.route(text) for text in ("Red kiwi.", "How do I prune a kiwi vine?", "Où est la gare ?")]
    for places, tower, packed in network.packed(passages):
        with torch.no_grad():
            trained = tower.embed(packed).numpy()
        assert all(trained[row] @ reading.embed(passages[place]) > 0.98 for row, place in enumerate(places))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [([None], [], "has no `label`"), (["benign"], ["--fit", "adapter", "--hold-out", 0], "would forget")],
)
def test_unusable_data_is_named(tmp_path, labels, options, message):
    result = train(
        write(tmp_path / "team.jsonl", zip(["kiwi"], labels, strict=True)), "--out", tmp_path / "model", *options
    )
    assert result.exit_code == 2
    assert message in result.output


def test_a_file_that_is_no_model_is_never_overwritten(team, tmp_path):
    data = write(tmp_path / "team.jsonl", team)
    assert "is not a model" in train(data, "--out", data).output
    assert "kiwi" in (tmp_path / "team.jsonl").read_text()


@pytest.mark.parametrize("seed", range(20))
def test_rearranging_keeps_the_topic(seed):
    text = "How do I paint a kiwi red before the fair?"
    composer = Composer([Row((Fragment("kiwi " * 500),), True, "team", "a")], Random(seed))
    for turns in (composer.cut(text), composer.refer(text), composer.dwell([text]), [composer.crop(text)]):
        assert "kiwi" in " ".join(turns)


def test_a_group_stays_on_one_side():
    fitted, held = hold_out(WRITTEN * 2, 20)
    assert held
    assert not {row.group for row in fitted} & {row.group for row in held}
