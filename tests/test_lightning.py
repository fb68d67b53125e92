"""The classes under a Lightning user's own Trainer. The examples are those of docs/lightning.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from penet import Detector, Recipe, UserError
from penet.data_modules import CocoDataModule, RailwayDataModule, VisDroneDataModule
from penet.datasets.railway import Railway
from penet.datasets.visdrone import VisDrone
from penet.formats import coco
from penet.models import CPEN, FPEN

PAGE = (Path(__file__).parents[1] / "docs/lightning.md").read_text()
FIRST, SOURCE, HEAD, LOSS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")


@pytest.fixture
def changes(tiny):
    return dict(word.removeprefix("recipe.").split("=") for word in tiny)


@pytest.fixture
def recipe(changes):
    return Recipe.preset("fast", **changes)


@pytest.fixture
def data(recipe, squares):
    return VisDroneDataModule("fpen", recipe, root=squares)


@pytest.fixture(autouse=True)
def _in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def trainer(**given):
    return Trainer(**{"accelerator": "cpu", "logger": False, "enable_progress_bar": False} | given)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("network", ["fpen", "cpen"])
def test_the_first_example_runs_as_a_script(squares, trained, changes, network, devices):
    Path("VisDrone").symlink_to(squares)
    shutil.copy(next(squares.rglob("*.jpg")), "photo.jpg")
    script = FIRST.replace("hierarchy=True", f"hierarchy=True, **{changes}").replace("2000", "4")
    script = script.replace("devices=2", f"devices={devices}, accelerator='cpu'")
    if network == "cpen":
        script = script.replace("FPEN", "CPEN").replace('"fpen"', '"cpen"').replace("val/AP", "val/gain")
        script = script.replace("(fpen)(", f"(FPEN.load_from_checkpoint('{trained['fpen']}/best.ckpt'), fpen)(")
    scored = "trainer.lightning_module.metrics['images'], fpen.metrics['images'], type(boxes).__name__"
    ending = f"print({scored}, file=open(f'rank{{trainer.global_rank}}.txt', 'w'), flush=True)"
    Path("script.py").write_text(f"from penet.models import FPEN\n{script}{ending}")
    environment = os.environ | {"WANDB_MODE": "offline"}
    environment.pop("WANDB_SERVICE", None)  # or this process's service would write its logs into the checkout
    run = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert [path.read_text() for path in Path().glob("rank*.txt")] == ["5 5 Detections\n"] * devices, run.stderr


def test_a_plain_trainer_gives_the_commands_weights(penet, squares, tiny, data, recipe, tmp_path):
    words = f"data.root={squares}", *tiny, "trainer.accelerator=cpu", "trainer.precision=32-true"
    out = penet("train", "fpen", *words, "steps=45", "logger.mode=disabled", out=tmp_path / "run")
    seed_everything(0)
    own = trainer(max_steps=45)
    own.fit(module := FPEN(data.spec, recipe), data)
    assert own.current_epoch > 1
    torch.testing.assert_close(module.state_dict(), torch.load(out / "last.ckpt")["state_dict"], atol=0, rtol=0)


@pytest.mark.parametrize("limit", [{"max_steps": 12}, {"max_epochs": 2}, {"max_time": {"seconds": 3}}])
def test_the_schedule_fits_any_limit_and_the_usual_callbacks_work(data, recipe, limit):
    best = ModelCheckpoint("saved", monitor="val/AP", mode="max", save_weights_only=True)
    callbacks = [best, EarlyStopping("val/AP", mode="max", patience=1000), LearningRateMonitor()]
    own = trainer(**limit, callbacks=callbacks, logger=CSVLogger("logs"), log_every_n_steps=1)
    own.fit(module := FPEN(data.spec, recipe), data)
    rates = np.array(next(iter(callbacks[2].lrs.values()))) / recipe.learning_rate
    assert rates.max() > 0.8
    assert module.schedule.get_last_lr()[0] / recipe.learning_rate < 0.1
    assert {"train/loss", "train/heat_loss", "train/box_loss", "val/AP"} <= own.callback_metrics.keys()
    assert "val/AP50" in next(Path("logs").rglob("metrics.csv")).read_text()
    (again,) = trainer().validate(FPEN.load_from_checkpoint(best.best_model_path), data, verbose=False)
    assert again["val/AP"] == pytest.approx(float(best.best_model_score), abs=1e-3)


def test_a_checkpoint_of_weights_alone_has_the_averaged_ones(data, recipe):
    kinds = {
        name: ModelCheckpoint(name, "step", every_n_train_steps=3, save_weights_only=name == "slim", monitor=monitor)
        for name, monitor in (("slim", None), ("full", "train/loss"))
    }
    trainer(max_steps=4, callbacks=list(kinds.values())).fit(FPEN(data.spec, recipe), data)
    slim, full = (torch.load(f"{name}/step.ckpt") for name in kinds)
    torch.testing.assert_close(slim["state_dict"], full["state_dict"])
    key = "network.head.output.weight"
    assert not torch.equal(slim["state_dict"][key], full["current_model_state"][key])


def test_early_stopping_stops_and_ckpt_path_resumes(data, recipe):
    first = trainer(max_epochs=50, callbacks=[EarlyStopping("val/AP", 200, 1, mode="max")])
    first.fit(FPEN(data.spec, recipe), data)
    assert first.current_epoch == 2
    first.save_checkpoint("stopped.ckpt")
    second = trainer(max_epochs=3)
    second.fit(FPEN(data.spec, recipe), data, ckpt_path="stopped.ckpt")
    assert second.global_step == first.global_step * 3 // 2
    assert second.optimizers[0].state_dict()["state"][0]["step"] == second.global_step


def test_the_commands_checkpoints_validate_test_and_predict(trained, squares, load, tmp_path):
    shutil.copytree(squares / "VisDrone2019-DET-val", tmp_path / "VisDrone2019-DET-test-dev")
    (tmp_path / "VisDrone2019-DET-val").symlink_to(squares / "VisDrone2019-DET-val")
    for kind, metric in ((FPEN, "AP50"), (CPEN, "coverage")):
        module = kind.load_from_checkpoint(trained[kind.kind] / "best.ckpt")
        data = VisDroneDataModule(kind.kind, root=tmp_path)  # with other sizes, and no training split
        expected = pytest.approx(load(trained[kind.kind] / "metrics.json")[metric], abs=1)
        assert trainer().validate(module, data, verbose=False)[0][f"val/{metric}"] == expected
        assert trainer().test(module, data, verbose=False)[0][f"test/{metric}"] == expected
        predictions = trainer().predict(module, data)
        assert [one.name for one in predictions] == [image.name for image in data.val_set.images]
        assert all(len(one.xyxy) for one in predictions)
        assert module(torch.zeros(1, 32, 64, 3, dtype=torch.uint8)).codes.shape[2] == 64 // module.spec.stride


def test_classes_are_matched_by_name_in_validation(trained, squares, tmp_path):
    labels = VisDrone(root=squares).load("val")
    content = coco.to_file(labels, labels.images[0].path.parent, tmp_path)
    content["categories"] = [{"id": 1, "name": "pedestrian"}, {"id": 4, "name": "car"}]
    coco_file = tmp_path / "val.json"
    coco_file.write_text(json.dumps(content))
    module = FPEN.load_from_checkpoint(trained["fpen"] / "best.ckpt")
    assert trainer().validate(module, CocoDataModule("fpen", root=coco_file), verbose=False)[0]["class_AP/car"] > 50


def test_a_data_set_a_head_and_a_loss_of_ones_own(squares, recipe):
    for split in ("train", "val"):
        (folder := Path("pylons", split)).mkdir(parents=True)
        for image in VisDrone(root=squares).load(split).images:
            np.savetxt(Path(shutil.copy(image.path, folder)).with_suffix(".csv"), image.boxes.xyxy, delimiter=",")
    names = {"recipe": recipe, "FPEN": FPEN}
    exec(SOURCE + HEAD, names)
    module, data = names["module"], names["data"]
    before = module.network.head.tower[0].weight.clone()
    own = trainer(max_steps=3)
    own.fit(module, data)
    assert "class_AP/pylon" in own.callback_metrics
    assert not torch.equal(before, module.network.head.tower[0].weight)
    own.save_checkpoint("deep.ckpt")
    with pytest.raises(UserError, match="head=DeepHead"):
        Detector.load("deep.ckpt")
    opened = FPEN.load_from_checkpoint("deep.ckpt", head=names["DeepHead"])
    found = [Detector.from_modules(one, min_score=0)(data.val_set.images[0].path) for one in (module, opened)]
    np.testing.assert_array_equal(found[0].xyxy, found[1].xyxy)
    exec(LOSS, names)
    (own := trainer(max_steps=1)).fit(names["module"], data)
    assert own.callback_metrics["train/square_loss"] > 0


def test_a_survey_is_labelled_in_prepare_data(survey, recipe):
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    data = RailwayDataModule("fpen", recipe, **{key: survey / name for key, name in files.items()})
    assert isinstance(data.source, Railway)
    assert "labelling" not in vars(data.source)
    data.prepare_data()
    assert "labelling" in vars(data.source)
    (own := trainer(max_steps=2)).fit(FPEN(data.spec, recipe), data)
    assert "class_AP/pole" in own.callback_metrics


def test_mistakes_name_their_cause(data, recipe, squares):
    with pytest.raises(UserError, match=r"recipe\.widht is not a setting"):
        Recipe.preset("fast", widht=3)
    with pytest.raises(UserError, match=r"data\.root must be given"):
        CocoDataModule("fpen")
    with pytest.raises(UserError, match='with "cpen"'):
        CPEN(data.spec, recipe)
    with pytest.raises(UserError, match='with "fpen"'):
        trainer(max_steps=1).fit(FPEN(data.spec, recipe), VisDroneDataModule("cpen", recipe, root=squares))


def test_everything_works_inside_a_users_own_hydra_main(squares, tiny, trained):
    Path("script.py").write_text(
        "import argparse, hydra, penet\n"
        "argparse.ArgumentParser._check_help = lambda *_: None  # Hydra 1.3's own help fails this check\n"
        "@hydra.main(version_base=None)\n"
        "def main(config):\n"
        f"    out = penet.run('train', 'fpen', 'data.root={squares}', *{tiny}, 'logger.mode=disabled', steps=1)\n"
        "    print(penet.Detector.load(out / 'best.ckpt').names[3], hydra.compose(overrides=['+still=theirs']).still)\n"
        "main()"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True).endswith("car theirs\n")
