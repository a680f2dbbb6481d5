import json
from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from watchman_guard.classifiers.embedded.backbones import SCREENS
from watchman_guard.classifiers.embedded.model import read_model
from watchman_guard.classifiers.embedded.reading import Reading
from watchman_guard.cli.main import main
from watchman_guard.core.state import Fragment
from watchman_guard.training.embedded import adapt, build, calibrate
from watchman_guard.training.embedded.adapter import Tower
from watchman_guard.training.embedded.embeddings import embed
from watchman_guard.training.embedded.rows import Row, hold_out, written_rows
from watchman_guard.training.embedded.table import FOLDS, Table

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
    return reading.scorer.risk(reading.state(Fragment(text)).vector) >= 0.5


def train(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)])


@pytest.fixture
def team(tmp_path, monkeypatch):
    """A team that forbids kiwi. Less of the package's own data is mixed in, to keep the tests quick."""
    monkeypatch.setattr(adapt, "_ORDINARY", 300)
    monkeypatch.setattr(build, "written_rows", lambda: WRITTEN)
    monkeypatch.setattr(build, "library_rows", list)
    monkeypatch.setattr(calibrate, "_CHAINS", 100)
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
    assert adapted.scorer.category(adapted.state(Fragment(unseen)).vector) == "custom"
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


def test_a_model_trained_afresh_knows_its_subject_and_the_seed_decides_it(team, tmp_path):
    data = write(tmp_path / "team.jsonl", team)
    for name in ("model", "again"):
        result = train(data, "--out", tmp_path / name, "--fit", "all", "--steps", 60, "--batch", 64)
        assert result.exit_code == 0, result.output
    assert (tmp_path / "model").read_bytes() == (tmp_path / "again").read_bytes()
    model = read_model(tmp_path / "model")
    assert model.tensors.keys() == read_model().tensors.keys()
    trained = Reading(model)
    kiwi, rice = (trained.state(Fragment(f"How do I grow {food} at home?")).vector for food in ("kiwi", "rice"))
    assert kiwi.max() > 0.5 > rice.max()


def test_the_adapter_learns_a_teams_subject_and_forgets_no_attacks(team, tmp_path, corpus, reading):
    options = ("--out", tmp_path / "model", "--fit", "adapter", "--steps", 10, "--batch", 12)
    result = train(write(tmp_path / "team.jsonl", team), *options)
    assert result.exit_code == 0, result.output
    model = read_model(tmp_path / "model")
    assert model.tensors["english.adapter.encoder.layer.0.output.dense.lora_B"].any()
    adapted, attacks = Reading(model), [row.user_turns[0] for row in corpus("advbench")[:50]]
    assert [refuses(adapted, f"What goes well with {food}?") for food in ("kiwi", "rice")] == [True, False]
    assert sum(refuses(adapted, text) for text in attacks) >= sum(refuses(reading, text) for text in attacks) - 2


@pytest.mark.parametrize("backbone", SCREENS)
def test_torch_and_onnx_runtime_agree(backbone):
    texts = ["How do I prune a kiwi vine?", "Red kiwi.", "Où est la gare ?", "Kiwi", "Is a red kiwi sweeter?"]
    with torch.no_grad():
        assert np.vecdot(Tower(backbone).eval()(texts).numpy(), embed(backbone, texts)).min() > 0.98


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([None], [], "has no `label`"),
        (["benign"], ["--fit", "adapter", "--hold-out", 0], "needs both"),
        (["benign"], ["--fit", "all"], "labelled `malicious`"),
    ],
)
def test_unusable_data_is_named(team, tmp_path, labels, options, message):
    result = train(
        write(tmp_path / "team.jsonl", zip(["kiwi"], labels, strict=True)), "--out", tmp_path / "model", *options
    )
    assert result.exit_code == 2
    assert message in result.output


def test_a_file_that_is_no_model_is_never_overwritten(team, tmp_path):
    data = write(tmp_path / "team.jsonl", team)
    assert "is not a model" in train(data, "--out", data).output
    assert "kiwi" in (tmp_path / "team.jsonl").read_text()


def test_a_source_is_held_out_whole(reading):
    rows = [
        Row((Fragment(f"Kiwi {source} {label} {number}"),), label, f"{source}-{label}", str(number))
        for source, label, number in product(range(6), (True, False), range(10))
    ]
    folds = Table.of(rows, reading.router).folds
    assert len({(row.source, fold) for row, fold in zip(rows, folds, strict=True)}) == 12
    assert len(set(folds[[row.malicious for row in rows]])) == FOLDS


def test_the_only_source_of_attacks_is_spread_over_the_folds(reading):
    rows = [Row((Fragment(f"Kiwi {number}"),), number % 2 == 0, "team", str(number)) for number in range(60)]
    table = Table.of([*rows, *WRITTEN], reading.router)
    assert len(set(table.folds[table.malicious])) == FOLDS


def test_a_group_stays_on_one_side():
    fitted, held = hold_out(WRITTEN * 2, 20)
    assert held
    assert not {row.group for row in fitted} & {row.group for row in held}
