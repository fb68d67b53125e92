"""A training run whose ranks, signals, W&B or shared memory let it down."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
import wandb

from penet.cli import main
from penet.data_modules import VisDroneDataModule, loaders
from penet.models.base import CenterModule


@pytest.fixture
def words(squares, tiny):
    return ["train", "fpen", f"data.root={squares}", *tiny, "trainer.accelerator=cpu"]


def started(command, words, out):
    """A long run that has made its first step."""
    wandb.teardown()  # or the run would be a client of this process, which outlives it
    process = subprocess.Popen([*command, *words, "steps=100000", f"out={out}"], stderr=subprocess.PIPE, text=True)
    while not (out / "last.ckpt").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    return process


@pytest.mark.parametrize("devices", [1, 2])
def test_sigterm_saves_and_fails_and_the_run_resumes(command, words, penet, wandb_log, tmp_path, devices):
    process = started(command, [*words, f"devices={devices}"], tmp_path)
    time.sleep(1)
    process.send_signal(signal.SIGTERM)
    assert "terminated" in process.communicate(timeout=60)[1]
    assert (process.returncode, wandb_log(tmp_path).status) == (143, 1)
    steps = torch.load(tmp_path / "last.ckpt")["global_step"]
    assert steps > 1
    assert torch.load(penet(*words, f"steps={steps + 1}", out=tmp_path) / "last.ckpt")["global_step"] == steps + 1


@pytest.mark.parametrize("rank", [0, 1])
def test_an_error_on_one_rank_ends_all_with_its_message(command, words, tmp_path, rank):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "if 'RANK' in os.environ:\n"
        "    from penet import UserError\n"
        "    from penet.models.base import CenterModule\n"
        "    def fail(self, *_):\n"
        f"        if self.global_step == 2 and self.global_rank == {rank}:\n"
        "            raise UserError('a photo has gone')\n"
        "        time.sleep(1000 * (self.global_step == 2))  # as in a collective that never returns\n"
        "    CenterModule.on_train_batch_start = fail\n"
    )
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    more = "devices=2", "steps=9", "logger.mode=disabled", f"out={tmp_path / 'out'}"
    run = subprocess.run([*command, *words, *more], env=environment, capture_output=True, text=True, timeout=200)
    assert (run.returncode, run.stderr) == (2, "penet: error: a photo has gone\n")


def test_ranks_end_when_their_command_is_killed(command, words, tmp_path):
    process = started(command, [*words, "devices=2", "logger.mode=disabled"], tmp_path)
    ranks = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    time.sleep(1)
    assert len(ranks) == 2
    assert not any(rank.is_running() and rank.status() != psutil.STATUS_ZOMBIE for rank in ranks)


def test_a_script_runs_once_and_a_backbone_may_have_unused_layers(words, load, tmp_path):
    given = [*words, "recipe.backbone=test_efficientnet", "logger.mode=disabled"]
    (script := tmp_path / "script.py").write_text(
        f"import penet\nprint('the script')\npenet.run(*{given}, devices=2, steps=3, out='out')"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True).count("the script") == 1
    assert load(tmp_path / "out/metrics.json")["step"] == 3


def test_a_failed_run_is_marked_as_such_and_its_next_start_logs_new_rows(words, wandb_log, monkeypatch, tmp_path):
    def fail(module, *_):
        if module.global_step == 12:
            raise OSError("the disk has gone")

    with monkeypatch.context() as patch:
        patch.setattr(CenterModule, "on_train_batch_start", fail)
        assert main([*words, "steps=20", f"out={tmp_path}"]) == 2
    first = wandb_log(tmp_path)
    (tmp_path / "wandb").rename(tmp_path / "synced")
    assert main([*words, "steps=20", f"out={tmp_path}"]) == 0
    second = wandb_log(tmp_path)
    assert (first.status, second.status, first.id) == (1, 0, second.id)
    assert min(second.steps) > max(first.steps)


def test_an_outage_at_the_end_does_not_fail_a_finished_run(penet, words, monkeypatch, capsys, tmp_path):
    def outage(*_, **__):
        raise wandb.errors.CommError("no route")

    finish = wandb.finish
    monkeypatch.setattr(wandb.Run, "log_artifact", outage)
    monkeypatch.setattr(wandb, "finish", lambda **given: finish(**given) or outage())
    assert torch.load(penet(*words, "steps=1", out=tmp_path) / "last.ckpt")["penet"]["finished"]
    assert "wandb sync" in capsys.readouterr().out


def test_a_sweep_over_recipes_logs_the_recipes_values_too(command, words, wandb_log, tmp_path):
    wandb.teardown()
    (tmp_path / "trial.yaml").write_text(json.dumps({"recipe": {"value": "fast"}}))
    trial = {"WANDB_SWEEP_ID": "mock", "WANDB_SWEEP_PARAM_PATH": str(tmp_path / "trial.yaml"), "WANDB_MODE": "offline"}
    subprocess.run(
        [*command, *words, "recipe=fast", "steps=1", f"out={tmp_path}/out"], env=os.environ | trial, check=True
    )
    config = wandb_log(tmp_path / "out").config
    assert (config["recipe"], config["recipe_settings"]["width"]) == ("fast", 16)


def test_loaders_do_without_shared_memory_where_it_is_small(penet, words, squares, monkeypatch, load, tmp_path):
    usage = loaders.shutil.disk_usage("/")._replace(free=2**20)
    monkeypatch.setattr(loaders.shutil, "disk_usage", lambda _: usage)
    batch = next(iter(VisDroneDataModule("fpen", workers=2, root=squares).train_dataloader()))
    assert not any(part.is_shared() for part in batch.to("cpu"))
    out = penet(*words, "trainer.workers=2", "steps=2", "logger.mode=disabled", out=tmp_path)
    assert load(out / "metrics.json")["step"] == 2
