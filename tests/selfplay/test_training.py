import csv
import json

import pytest
import torch
import yaml
from click.testing import CliRunner
from safetensors.torch import load_file

from watchman_guard.cli.main import main
from watchman_guard.core.config import load_yaml
from watchman_guard.errors import ConfigError
from watchman_guard.training.selfplay.config import SelfPlayConfig
from watchman_guard.training.selfplay.game import Role
from watchman_guard.training.selfplay.rollout import LocalArena
from watchman_guard.training.selfplay.trainer import Trainer


def selfplay(folder, settings, *options):
    (folder / "recipe.yaml").write_text(yaml.safe_dump(settings))
    return CliRunner().invoke(
        main, ["selfplay", str(folder / "run"), "--recipe", str(folder / "recipe.yaml"), *options]
    )


def test_a_resumed_run_ends_where_an_unbroken_one_does(trained, train, recipe, tmp_path):
    whole = trained[0]
    train(recipe(phases=[whole.config.phases[0].model_copy(update={"steps": 1})]), tmp_path)
    resumed, _ = train(recipe(), tmp_path)
    assert resumed.state.curves == [pytest.approx(point, abs=1e-5) for point in whole.state.curves]
    torch.testing.assert_close(resumed.policy.adapters(), whole.policy.adapters())


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(train, recipe, tmp_path):
    train(recipe(phases=[{"steps": 0}]), tmp_path)
    path = tmp_path / "checkpoint.pt"
    whole = path.read_bytes()
    with pytest.raises(ConfigError, match="another held_out"):
        Trainer(recipe(held_out=7), tmp_path)
    assert path.read_bytes() == whole
    torch.save({"format": 99}, path)
    with pytest.raises(ConfigError, match="later release"):
        Trainer(recipe(), tmp_path)
    for damaged in (b"", b"text", whole[:999], whole[: len(whole) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(ConfigError, match="not a self-play checkpoint"):
            Trainer(recipe(), tmp_path)


def test_training_never_plays_a_held_out_seed(train, recipe, tmp_path, monkeypatch):
    seen, play = set(), LocalArena.play
    monkeypatch.setattr(LocalArena, "play", lambda s, deals, m: seen.update(d.seed for d in deals) or play(s, deals, m))
    trainer, _ = train(recipe(held_out=166), tmp_path)
    assert {seed for seed in seen if seed.malicious} == set(trainer.training.malicious)
    assert not seen & {*trainer.held_out.malicious, *trainer.held_out.benign}


def test_only_the_defender_is_exported(trained, tmp_path):
    trained[0].export(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        *("adapter_config.json", "adapter_model.safetensors", "defender.json")
    }
    exported = load_file(tmp_path / "adapter_model.safetensors")
    torch.testing.assert_close(exported, trained[0].policy.adapters()[Role.DEFENDER], rtol=0, atol=0)


def test_the_command_evaluates_and_fails_an_unhelpful_defender(recipe, tmp_path):
    result = selfplay(tmp_path, recipe().model_dump(mode="json"), "--json")
    evaluation = json.loads(result.stdout)
    assert result.exit_code == 1
    assert evaluation == json.loads((tmp_path / "run" / "evaluation.json").read_text())
    assert evaluation["benign_unanswered"]["trained"]["estimate"] | {"low": 0} == {
        "rate": 1,
        "low": 0,
        "high": 1,
        "n": 6,
    }
    assert len(evaluation["cosines"]) == 3
    assert "NOT met" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"group_sise": 3}, "unknown key 'group_sise'"),
        ({"group_size": 1}, "group_size: Input should be greater"),
        ({"lora": {"modules": ["nothing"]}}, "lora.modules does not fit"),
        ({"base": "/no/such/folder"}, "cannot load the base model"),
    ],
)
def test_a_wrong_recipe_gets_one_line(recipe, tmp_path, change, message):
    result = selfplay(tmp_path, recipe().model_dump(mode="json") | change)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_few_steps_on_smollm2(tmp_path):
    phase = {"steps": 1, "malicious_seeds": 2, "benign_seeds": 1}
    small = {"group_size": 4, "warm_start": {"steps": 2, "conversations": 1}}
    result = selfplay(tmp_path, small | {"phases": [phase, phase | {"beta": 0}]}, "--no-evaluate")
    assert result.exit_code == 0, result.output
    curves = list(csv.DictReader((tmp_path / "run" / "curves.csv").read_text().splitlines()))
    assert [point["step"] for point in curves] == ["1", "2"]
    saved = torch.load(tmp_path / "run" / "checkpoint.pt")
    for name, weight in saved["adapters"]["defender"].items():
        assert weight.isfinite().all()
        assert not torch.equal(weight, saved["before_self_play"][name])
        assert saved["adapters"]["attacker"][name].any()


def test_the_documented_recipe_loads_and_the_recorded_curves_follow_the_default_one(recorded_defender, tmp_path):
    page = (recorded_defender.parents[2] / "docs" / "selfplay.md").read_text()
    (tmp_path / "recipe.yaml").write_text(page.split("```yml\n")[1].split("```")[0])
    assert len(load_yaml(tmp_path / "recipe.yaml", SelfPlayConfig).schedule) == 65
    curves = recorded_defender.with_name("curves.csv").read_text().splitlines()
    assert len(curves) - 1 == len(SelfPlayConfig().schedule)
