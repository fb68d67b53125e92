"""A training run counts as finished only when all its outputs are."""

import shutil

import pytest
import torch

from penet import Detector
from penet.cli import main
from penet.core.images import read_image
from penet.models import checkpoint
from penet.training import run


@pytest.fixture
def words(squares, tiny):
    return lambda network: ["train", network, f"data.root={squares}", *tiny, "steps=3", "devices=1"]


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("network", ["cpen", "road"])
def test_a_run_stopped_after_its_last_validation_is_completed(penet, words, monkeypatch, wandb_log, tmp_path, network):
    with monkeypatch.context() as patch:
        patch.setattr(run, "finish", interrupt)
        assert main([*words(network), f"out={tmp_path}"]) == 130
    shutil.rmtree(tmp_path / "wandb")
    penet(*words(network), out=tmp_path)
    if network == "cpen":
        assert torch.load(tmp_path / "best.ckpt")["penet"]["threshold"] is not None
    else:
        assert len(list(tmp_path.glob("masks/*.png"))) == 12
    assert wandb_log(tmp_path).artifacts["model"] == ["best.ckpt"]
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == 3
    monkeypatch.setattr(run, "finish", interrupt)
    penet(*words(network), out=tmp_path)  # now there is nothing left to do


@pytest.mark.parametrize("name", ["best.ckpt", "metrics.json", "report.html"])
def test_a_missing_output_is_made_again(penet, words, tmp_path, name):
    (penet(*words("fpen"), "logger.mode=disabled", out=tmp_path) / name).unlink()
    assert (penet(*words("fpen"), "logger.mode=disabled", out=tmp_path) / name).is_file()


def test_the_curves_go_on_in_a_longer_run_and_spare_a_users_own_file(penet, words, capsys, tmp_path):
    words = [*words("fpen"), "logger.mode=disabled"]
    (penet(*words, out=tmp_path) / "metrics.csv").unlink()
    penet(*words, "steps=5", out=tmp_path)
    assert [line.split(",")[0] for line in (tmp_path / "metrics.csv").read_text().split()] == ["step", "1", "3", "5"]
    content = checkpoint.read(tmp_path / "last.ckpt")
    del content["callbacks"]["History"]  # as before 0.5.0
    checkpoint.write(tmp_path / "last.ckpt", content)
    (tmp_path / "metrics.csv").write_text("mine")
    assert main([*words, "steps=7", f"out={tmp_path}"]) == 2
    assert "holds metrics.csv" in capsys.readouterr().err
    assert (tmp_path / "metrics.csv").read_text() == "mine"


def test_a_cpen_with_no_chip_score_hides_nothing(trained, squares, monkeypatch, tmp_path):
    monkeypatch.setattr("penet.inference.detector.SMALL_VIEW", 0)
    content = checkpoint.read(trained["cpen"] / "best.ckpt")
    content["penet"]["threshold"] = None
    content["state_dict"]["network.head.output.bias"][:-4] -= 20  # as in a CPEN that has learnt little yet
    checkpoint.write(tmp_path / "cpen.ckpt", content)
    photo, fpen = read_image(next(squares.rglob("*.jpg"))), trained["fpen"] / "best.ckpt"
    guided, alone = (Detector.load(fpen, cpen, runtime="torch")(photo) for cpen in (tmp_path / "cpen.ckpt", None))
    assert len(guided) == len(alone) > 0
