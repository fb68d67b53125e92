import shutil
import signal
import subprocess
import time

import pytest
import torch
import wandb

from penet.core.launch import Launch
from penet.data_modules import VisDroneDataModule


@pytest.fixture
def words(squares, tiny, trained):
    """Fine-tuning that changes next to nothing, so that there is an AP to compare."""
    start = f"init={trained['fpen'] / 'best.ckpt'}", "recipe.learning_rate=1e-4"
    return [
        "train",
        "fpen",
        f"data.root={squares}",
        *tiny,
        *start,
        "trainer.accelerator=cpu",
        "trainer.precision=32-true",
    ]


def check_one_run(folder, penet, load, wandb_log, squares):
    """One folder, one W&B run, and the AP that one process gives on the same five images."""
    (run,) = (folder / "runs").iterdir()
    metrics, given = load(run / "metrics.json"), (f"fpen={run / 'best.ckpt'}", "runtime=torch", "precision=full")
    alone = penet("measure", f"data.root={squares}", *given, "logger.mode=disabled", out=folder / "alone")
    assert metrics["AP"] > 20
    assert (metrics["AP"], metrics["images"]) == (pytest.approx(load(alone / "metrics.json")["AP"], abs=0.01), 5)
    return wandb_log(run)


def test_two_processes_with_workers_and_mrm_stop_together(command, words, penet, load, wandb_log, squares, tmp_path):
    more = "devices=2", "minutes=0.03", "recipe.mrm=true", "trainer.workers=1"
    subprocess.run([*command, *words, *more], cwd=tmp_path, check=True, timeout=300)
    assert "mrm/samples/0" in check_one_run(tmp_path, penet, load, wandb_log, squares).keys


def test_two_machines_share_one_run(torchrun, words, penet, load, wandb_log, squares, tmp_path):
    torchrun(*words, "steps=4", cwd=tmp_path)
    assert "val/AP" in check_one_run(tmp_path, penet, load, wandb_log, squares).keys


def test_ranks_share_out_a_folder_with_the_same_result(torchrun, trained, squares, penet, load, tmp_path):
    words = "predict", f"source={squares}", f"fpen={trained['fpen'] / 'best.ckpt'}"
    alone = load(penet(*words, out=tmp_path / "alone") / "detections.json")
    torchrun(*words, cwd=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert load(run / "detections.json")["annotations"] == alone["annotations"] != []


def test_ranks_and_workers_draw_different_crops(squares):
    data = VisDroneDataModule("fpen", root=squares)
    first, again, other = (data.crops((0,))[index].images for index in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


def test_slurm_ranks_agree_on_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    job = {"STEP_NUM_TASKS": 4, "NTASKS": 4, "NNODES": 2, "JOB_ID": 77, "STEP_ID": 0}
    folders = set()
    for rank in range(4):
        for name, value in (job | {"PROCID": rank}).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        launch = Launch.detect("train")
        assert (launch.rank, launch.nodes) == (rank, 2)
        with launch.claim(None, "train fpen") as out:
            folders.add(out.path.name)
    assert folders == {"train-fpen-job-77.0"}


def test_a_killed_run_resumes_with_all_its_state(command, words, penet, wandb_log, tmp_path):
    wandb.teardown()  # or the run would be a client of this process, which outlives it
    process, last = subprocess.Popen([*command, *words, "steps=100000", f"out={tmp_path}"]), tmp_path / "last.ckpt"
    while not last.exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    before = torch.load(last)
    shutil.rmtree(tmp_path / "wandb", ignore_errors=True)
    steps = before["global_step"] + 3
    after = torch.load(penet(*words, f"steps={steps}", out=tmp_path) / "last.ckpt")
    assert after["optimizer_states"][0]["state"][0]["step"] == after["averaging_state"]["n_averaged"] == steps
    assert after["callbacks"]["Timer"]["time_elapsed"]["train"] > before["callbacks"]["Timer"]["time_elapsed"]["train"]
    assert wandb_log(tmp_path).id == before["callbacks"]["RunFiles"]["run"]
