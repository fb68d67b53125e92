"""Files that earlier releases wrote, from the `squares` set with the settings in `WORDS`, open whole."""

import shutil
from pathlib import Path

import pytest
import torch
from lightning import Trainer

from penet import Detector, Recipe
from penet.cli import main
from penet.core.boxes import iou
from penet.data_modules import VisDroneDataModule
from penet.formats import coco
from penet.models import CPEN, FPEN

RELEASES = Path(__file__).parent / "releases"
LATEST = RELEASES / "0.3.1"
RECIPE = {"backbone": "test_resnet", "pretrained": False, "width": 8, "depth": 8, "chip": 96, "zoom": 1}
RECIPE |= {"batch_size": 8, "learning_rate": 0.01}
WORDS = ["train", "fpen", *(f"recipe.{key}={value}" for key, value in RECIPE.items()), "logger.mode=disabled"]
QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False, "accelerator": "cpu"}


@pytest.mark.parametrize("release", ["0.3.1", "0.4.0"])
@pytest.mark.parametrize("form", ["checkpoints", "bundle", "modules"])
def test_networks_give_the_detections_that_they_gave(squares, form, release):
    settings = {"chip_score": 0.3, "precision": "full", "min_score": 0.3}
    folder = RELEASES / release
    fpen = folder / "fpen/best.ckpt"
    cpen = next(folder.glob("cpen/best.ckpt"), None)
    if form == "modules":
        modules = FPEN.load_from_checkpoint(fpen), cpen and CPEN.load_from_checkpoint(cpen)
        detector = Detector.from_modules(*modules, **settings)
    else:
        detector = Detector.load(*([folder / "detector.penet"] if form == "bundle" else [fpen, cpen]), **settings)
    expected = coco.read(folder / "detections.json", squares / "VisDrone2019-DET-val/images")
    assert {detector.threshold, *detector.thresholds.values()} == {expected.threshold}
    assert not cpen or detector.cpen.threshold == 0.3
    for image in expected.images:
        found = detector(image.path)
        overlaps = iou(image.boxes.xyxy[:, None], found.xyxy[None])  # the reduced looks now have a say in each box
        assert len(found) == len(image.boxes)
        assert overlaps.max(1).min() > 0.9
        assert found.labels[overlaps.argmax(1)].tolist() == image.boxes.labels.tolist()


@pytest.mark.parametrize(("release", "more"), [("0.1.0", []), ("0.3.1", ["recipe.overview=200"])])
def test_a_run_resumes_with_its_optimiser_clock_and_average(penet, squares, tmp_path, release, more):
    out = shutil.copytree(RELEASES / release / "fpen", tmp_path / "run")
    before = torch.load(out / "last.ckpt")
    steps = before["global_step"] + 1
    words = [*WORDS, *more, f"data.root={squares}", "devices=1"]
    assert main([*words, "recipe.width=24", f"steps={steps}", f"out={out}"]) == 2
    after = torch.load(penet(*words, f"steps={steps}", out=out) / "last.ckpt")
    assert after["global_step"] == after["averaging_state"]["n_averaged"] == steps
    assert after["optimizer_states"][0]["state"][0]["step"] == steps
    assert after["callbacks"]["Timer"]["time_elapsed"]["train"] > before["callbacks"]["Budget"]["seconds"]
    assert after["callbacks"]["RunFiles"]["run"] == before["callbacks"]["Keeper"]["identity"]["run"]
    assert after["penet"]["recipe"]["optimizer"] == ("adamw" if release == "0.1.0" else "muon")
    key = "network.smooth.0.0.weight"
    current = after["current_model_state"][key]
    assert 0 < (current - before["current_model_state"][key]).abs().max() < 0.005
    torch.testing.assert_close(after["state_dict"][key], before["state_dict"][key].lerp(current, 9 / (steps + 9)))
    assert torch.load(penet(*words, f"steps={steps + 2}", out=out) / "last.ckpt")["global_step"] == steps + 2


def test_a_run_with_one_threshold_resumes_and_gains_one_for_each_class(penet, squares, tmp_path):
    out = shutil.copytree(RELEASES / "0.4.0/fpen", tmp_path / "run")
    penet(*WORDS, "recipe.overview=200", f"data.root={squares}", "devices=1", "steps=302", out=out)
    assert torch.load(out / "last.ckpt")["global_step"] == 302
    assert FPEN.load_from_checkpoint(out / "last.ckpt").thresholds


def test_a_plain_trainer_validates_and_resumes_a_run(squares, load):
    recipe = Recipe.preset("fast", **RECIPE, overview=200)
    data = VisDroneDataModule("fpen", recipe, root=squares)
    module = FPEN(data.spec, recipe)
    (metrics,) = Trainer(**QUIET).validate(module, data, ckpt_path=LATEST / "fpen/best.ckpt", verbose=False)
    assert metrics["val/AP"] == pytest.approx(load(LATEST / "fpen/metrics.json")["AP"], abs=0.5)
    trainer = Trainer(max_steps=302, **QUIET)
    trainer.fit(module := FPEN(data.spec, recipe), data, ckpt_path=LATEST / "fpen/last.ckpt")
    assert (trainer.global_step, module.metrics["AP50"]) == (302, 100)
