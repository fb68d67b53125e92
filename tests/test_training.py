import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import wandb
import yaml

from penet import config
from penet.cli import main
from penet.detection import stages
from penet.training import budget, tracking
from penet.training.tracking import choose_mode


@pytest.fixture
def words(squares, tiny):
    return ["train", "fpen", f"data.root={squares}", *tiny, "logger.mode=disabled", "trainer.accelerator=cpu"]


def test_both_networks_learn(trained, load):
    assert load(trained["fpen"] / "metrics.json")["AP50"] > 80
    assert load(trained["cpen"] / "metrics.json")["coverage"] > 80


def test_a_run_leaves_its_settings_and_an_offline_log(trained):
    assert yaml.safe_load((trained["fpen"] / "config.yaml").read_text())["recipe"]["backbone"] == "test_resnet"
    (log,) = trained["fpen"].glob("wandb/offline-run-*/*.wandb")
    assert all(key in log.read_bytes() for key in (b"train/loss", b"train/learning_rate", b"val/AP50", b"test_resnet"))


@pytest.mark.parametrize("with_cpen", [True, False])
def test_predictions_are_scored_as_validation_scored_them(trained, squares, penet, load, tmp_path, with_cpen):
    checkpoints = [f"{name}={trained[name] / 'best.ckpt'}" for name in ["fpen", "cpen"][: 1 + with_cpen]]
    found = penet("predict", f"source={squares / 'VisDrone2019-DET-val/images'}", *checkpoints, out=tmp_path / "found")
    content = load(found / "detections.json")
    assert [category["id"] for category in content["categories"]] == list(range(1, 11))
    assert content["images"][0] == {"id": 1, "file_name": "0000000_val.jpg", "width": 390, "height": 250}
    scores = penet(
        "evaluate", f"data.root={squares}", f"predictions={found / 'detections.json'}", out=tmp_path / "scores"
    )
    expected = load(trained["fpen"] / "metrics.json")["AP50"]
    assert load(scores / "metrics.json")["AP50"] == pytest.approx(expected, abs=15 if with_cpen else 0.1)


def test_validation_uses_the_thresholds_that_predict_defaults_to():
    defaults = [config.compose("predict", [])[name] for name in ("min_score", "chip_score", "chip_overlap")]
    assert defaults == [stages.MIN_SCORE, stages.CHIP_SCORE, stages.CHIP_OVERLAP]


def test_the_schedule_fits_the_minutes(penet, words, monkeypatch, tmp_path):
    clock, rates, real = iter(range(10**6)), [], budget.rate_factor  # every step takes a second
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(budget, "rate_factor", lambda *given: rates.append(real(*given)) or rates[-1])
    penet(*words, "minutes=0.75", out=tmp_path)
    assert len(rates) == 45
    assert rates[0] < 0.05
    assert max(rates) > 0.95
    assert rates[-1] < 0.05


def test_a_seed_repeats_its_run(penet, words, tmp_path):
    runs = [penet(*words, "steps=3", f"seed={seed}", out=tmp_path / str(n)) for n, seed in enumerate((5, 5, 6))]
    first, second, other = (torch.load(run / "best.ckpt")["state_dict"]["network.head.weight"] for run in runs)
    assert torch.equal(first, second)
    assert not torch.equal(first, other)


def test_a_run_resumes_only_with_the_same_recipe(penet, words, capsys, tmp_path):
    last = penet(*words, "steps=4", out=tmp_path) / "last.ckpt"
    finished = last.read_bytes()
    penet(*words, "steps=4", out=tmp_path)
    assert main([*words, "steps=9", "recipe.width=24", f"out={tmp_path}"]) == 2
    assert "other recipe.width" in capsys.readouterr().err
    assert last.read_bytes() == finished
    content = torch.load(penet(*words, "steps=9", out=tmp_path) / "last.ckpt")
    assert content["global_step"] == content["optimizer_states"][0]["state"][0]["step"] == 9


def test_a_diverged_run_saves_no_checkpoint(words, capsys, tmp_path):
    assert main([*words, "steps=20", "recipe.learning_rate=1e30", f"out={tmp_path}"]) == 2
    assert "diverged" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.ckpt"))


def test_two_processes_share_one_run_and_score_every_image_once(words, load, tmp_path):
    command = [sys.executable, "-m", "penet", *words, "logger.mode=offline", "steps=6", "devices=2"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    (run,) = (tmp_path / "runs").iterdir()
    assert (load(run / "metrics.json")["images"], load(run / "metrics.json")["step"]) == (5, 6)
    assert len(list(run.glob("wandb/offline-run-*"))) == 1


def test_a_survey_trains_and_scores_directly(penet, survey, survey_settings, tiny, load, tmp_path):
    data = "data=railway", *survey_settings("data.")
    run = penet("train", "fpen", *data, *tiny, "steps=2", "devices=1", "logger.mode=disabled", out=tmp_path / "run")
    found = penet("predict", f"source={survey / 'images'}", f"fpen={run / 'best.ckpt'}", out=tmp_path / "found")
    metrics = load(penet("evaluate", *data, f"predictions={found}", out=tmp_path / "scores") / "metrics.json")
    assert list(metrics["classes"]) == ["gate", "pole"]
    assert metrics["images"] == load(run / "metrics.json")["images"]


def test_a_backbone_that_cannot_be_had_is_refused(refused, words, tmp_path):
    assert "not a timm model" in refused(*words, "recipe.backbone=resnet19")
    assert "recipe.weights=FILE" in refused(*words, f"recipe.weights={tmp_path / 'none.safetensors'}")


@pytest.mark.parametrize(
    ("environment", "netrc", "mode"),
    [
        ({}, "", "offline"),
        ({"WANDB_API_KEY": "0" * 40}, "", "online"),
        ({}, f"machine api.wandb.ai login user password {'0' * 40}", "online"),
        ({"WANDB_API_KEY": "0" * 40, "WANDB_MODE": "offline"}, "", "offline"),
    ],
)
def test_wandb_is_online_only_for_a_user_who_is_logged_in(monkeypatch, tmp_path, environment, netrc, mode):
    (tmp_path / "netrc").write_text(netrc)
    wandb.teardown()
    for name, value in (environment | {"NETRC": str(tmp_path / "netrc")}).items():
        monkeypatch.setenv(name, value)
    try:
        assert choose_mode("auto") == mode
    finally:
        wandb.teardown()


def test_an_unreachable_wandb_server_does_not_stop_training(penet, words, monkeypatch, tmp_path):
    wandb.teardown()
    monkeypatch.setattr(tracking, "CONNECT_SECONDS", 2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        try:
            penet(*words, "logger.mode=auto", "steps=2", out=tmp_path)
        finally:
            wandb.teardown()
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"val/AP50" in log.read_bytes()


def test_the_railway_set_and_its_report_reach_wandb(penet, survey_settings, tiny, tmp_path):
    run = penet("train", "cpen", "data=railway", *survey_settings("data."), *tiny, "steps=1", "devices=1", out=tmp_path)
    (log,) = run.glob("wandb/offline-run-*/*.wandb")
    assert all(key in log.read_bytes() for key in (b"railway-labels", b"annotations.json", b"labels/report"))
    assert "Objects, worst first" in next(log.parent.rglob("*.html")).read_text()
