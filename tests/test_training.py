import json
import signal
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch
import wandb
import yaml
from lightning.pytorch.callbacks import Timer
from PIL import Image

from penet import Recipe, config
from penet.cli import main
from penet.core.boxes import Boxes
from penet.core.images import read_image
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import defaults, validate
from penet.core.taxonomy import Taxonomy
from penet.data_modules import JointDataModule, VisDroneDataModule
from penet.datasets.visdrone import VisDrone
from penet.detection import recipe as recipes
from penet.detection import stages
from penet.detection.recipe import LARGE, SMALL
from penet.formats import coco
from penet.inference.settings import DetectorSettings
from penet.models import backbone
from penet.models.backbone import _create
from penet.models.base import CenterModule
from penet.training import tracking
from penet.training.run import _settled
from penet.training.settings import TrainSettings
from penet.training.tracking import choose_mode


@pytest.fixture
def words(squares, tiny):
    return ["train", "fpen", f"data.root={squares}", *tiny, "logger.mode=disabled", "trainer.accelerator=cpu"]


def test_both_networks_learn(trained, load):
    assert load(trained["fpen"] / "metrics.json")["AP50"] > 80
    assert load(trained["cpen"] / "metrics.json")["coverage"] > 80


def test_a_run_leaves_its_settings(trained):
    assert yaml.safe_load((trained["fpen"] / "config.yaml").read_text())["recipe"]["backbone"] == "test_resnet"


@pytest.mark.parametrize(
    ("network", "keys"),
    [
        ("fpen", {"val/AP50", "class_AP/car", "detections/0"}),
        ("cpen", {"val/coverage", "val/area", "chips/0", "heat/0"}),
    ],
)
def test_the_offline_log_holds_curves_pictures_and_the_checkpoint(trained, wandb_log, network, keys):
    log = wandb_log(trained[network])
    assert log.keys >= keys | {"train/loss", "train/learning_rate", "train/crops_per_second"}
    assert log.config["recipe"]["backbone"] == "test_resnet"
    assert log.artifacts == {"model": ["best.ckpt"]}
    overlays = [json.loads(path.read_text()) for path in trained[network].rglob("*.boxes2D.json")]
    assert any(overlay["box_data"] and overlay["class_labels"]["3"] == "car" for overlay in overlays)


@pytest.mark.parametrize("with_cpen", [True, False])
def test_predictions_are_scored_as_validation_scored_them(trained, squares, penet, load, tmp_path, with_cpen):
    checkpoints = [f"{name}={trained[name] / 'best.ckpt'}" for name in ["fpen", "cpen"][: 1 + with_cpen]]
    found = penet(
        "predict",
        f"source={squares / 'VisDrone2019-DET-val/images'}",
        *checkpoints,
        "chip_score=0.3",
        out=tmp_path / "found",
    )
    content = load(found / "detections.json")
    assert [category["id"] for category in content["categories"]] == list(range(1, 11))
    assert content["images"][0] == {"id": 1, "file_name": "0000000_val.jpg", "width": 390, "height": 250, "closer": 1}
    scores = penet(
        "evaluate", f"data.root={squares}", f"predictions={found / 'detections.json'}", out=tmp_path / "scores"
    )
    expected = load(trained["fpen"] / "metrics.json")["AP50"]
    assert load(scores / "metrics.json")["AP50"] == pytest.approx(expected, abs=5 if with_cpen else 1)


def test_validation_uses_the_thresholds_that_predict_defaults_to():
    chosen = validate(DetectorSettings, {**defaults("detector"), "fpen": "x"}).chosen()
    assert stages.InferenceConfig(**chosen) == stages.InferenceConfig()


@pytest.fixture
def rates(monkeypatch):
    """The learning rate of each batch."""
    seen = []

    def note(module, *_):
        seen.append(module.trainer.optimizers[0].param_groups[0]["lr"] / module.recipe.learning_rate)

    monkeypatch.setattr(CenterModule, "on_train_batch_start", note)
    return seen


def test_the_schedule_fits_the_minutes(penet, words, rates, monkeypatch, tmp_path):
    monkeypatch.setattr(Timer, "time_elapsed", lambda *_: len(rates))  # every step takes a second
    penet(*words, "minutes=0.75", out=tmp_path)
    assert len(rates) == 45
    assert rates[0] < 0.05
    assert max(rates) > 0.95
    assert rates[-1] < 0.05


def test_an_extended_run_follows_its_new_schedule_from_its_first_step(penet, words, rates, tmp_path):
    for steps in (4, 8):
        penet(*words, f"steps={steps}", out=tmp_path)
    assert rates[4:] == pytest.approx([(1 - step / 8) / 0.96 for step in range(4, 8)])


def test_a_seed_repeats_its_run(penet, words, tmp_path):
    runs = [penet(*words, "steps=3", f"seed={seed}", out=tmp_path / str(n)) for n, seed in enumerate((5, 5, 6))]
    first, second, other = (torch.load(run / "best.ckpt")["state_dict"]["network.head.output.weight"] for run in runs)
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


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("fpen", SMALL),
        ("fpen minutes=15", SMALL),
        ("fpen minutes=60", LARGE),
        ("fpen minutes=60 recipe.width=32", LARGE | {"width": 32}),
        ("fpen minutes=60 recipe=fast", SMALL),
        ("fpen minutes=60 recipe.backbone=resnet18.a1_in1k", SMALL),
        ("fpen minutes=60 recipe.weights=model.safetensors", SMALL),
        ("fpen minutes=60 recipe.pretrained=false", SMALL),
        ("fpen minutes=60 steps=100", SMALL),
        ("cpen minutes=60", SMALL),
    ],
)
def test_a_long_budget_gets_the_large_network(given, expected):
    settings = validate(TrainSettings, config.compose("train", f"network={given}".split()))
    assert _settled(settings, None, None).recipe.model_dump(include={"backbone", "width"}) == expected


def test_a_run_keeps_its_network_when_its_minutes_grow(penet, words, rates, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(Timer, "time_elapsed", lambda *_: 300 * len(rates))  # every step takes five minutes
    monkeypatch.setattr(recipes, "SMALL", {"backbone": "test_resnet.r160_in1k", "width": 16})
    monkeypatch.setattr(backbone, "_create", lambda name, _, **options: _create(name, False, **options))
    words = [word for word in words if not word.startswith(("recipe.backbone", "recipe.width", "recipe.pretrained"))]
    for minutes in (15, 60):
        content = torch.load(penet(*words, f"minutes={minutes}", out=tmp_path) / "last.ckpt")
        assert (content["global_step"], content["penet"]["spec"]["width"]) == (minutes // 5, 16)
        assert yaml.safe_load((tmp_path / "config.yaml").read_text())["recipe"]["backbone"] == "test_resnet.r160_in1k"
    assert capsys.readouterr().out.count("recipe=auto chose test_resnet.r160_in1k") == 1


def test_a_diverged_run_saves_nothing_that_is_not_finite(words, capsys, tmp_path):
    assert main([*words, "steps=20", "recipe.learning_rate=1e30", f"out={tmp_path}"]) == 2
    assert "diverged" in capsys.readouterr().err
    for path in tmp_path.glob("*.ckpt"):
        assert all(tensor.isfinite().all() for tensor in torch.load(path)["state_dict"].values())


def test_fine_tuning_keeps_what_the_new_classes_share(trained, penet, load, squares, capsys, tmp_path):
    content = coco.to_dict(VisDrone(root=squares).load("train"))
    content["categories"] = [{"id": 1, "name": "walker"}, {"id": 4, "name": "Car"}]
    (tmp_path / "set.json").write_text(json.dumps(content))
    data = "data=coco", f"data.root={tmp_path / 'set.json'}", f"data.images={squares / 'VisDrone2019-DET-train/images'}"
    start = (
        f"init={trained['fpen'] / 'best.ckpt'}",
        "recipe.learning_rate=1e-6",
        "recipe.zoom=1",
        "recipe.batch_size=16",
    )
    run = penet("train", "fpen", *data, *start, "steps=1", "devices=1", "logger.mode=disabled", out=tmp_path / "run")
    classes = load(run / "metrics.json")["classes"]
    assert classes["Car"]["AP50"] > 80
    assert classes["walker"]["AP50"] == 0
    assert "lacks pedestrian, people" in capsys.readouterr().out

    more = "keep_classes=true", "steps=30", "recipe.learning_rate=1e-3", "devices=1", "logger.mode=disabled"
    kept = penet("train", "fpen", *data, *start, *more, out=tmp_path / "kept") / "best.ckpt"
    words = f"data.root={squares}", f"fpen={kept}", "logger.mode=disabled"
    assert load(penet("measure", *words, out=tmp_path / "old") / "metrics.json")["classes"]["pedestrian"]["AP50"] > 80


def test_fine_tuning_on_other_photos_keeps_the_old_ones_scale_and_skill(
    trained, penet, load, squares, tiny, capsys, tmp_path
):
    """The new photos are four times as large, and their cars are the negatives of the old ones."""
    labels = VisDrone(root=squares).load("train")
    images = []
    for image in labels.images:
        Image.fromarray(255 - read_image(image.path)).resize((1560, 1000)).save(tmp_path / image.path.name)
        cars = image.boxes[image.boxes.labels == labels.taxonomy.names.index("car")].scaled(np.full(2, 4))
        images.append(LabelledImage(image.id, image.path.name, image.path, (1560, 1000), Boxes.of(cars.xyxy)))
    (tmp_path / "set.json").write_text(json.dumps(coco.to_dict(LabelSet(Taxonomy.flat(["car"]), tuple(images)))))
    words = "train", "fpen", "data=coco", f"data.root={tmp_path / 'set.json'}", *tiny, "recipe.zoom=0.25"
    words += f"init={trained['fpen'] / 'best.ckpt'}", "devices=1", "logger.mode=disabled"
    tuned = penet(*words, "steps=300", "recipe.learning_rate=0.01", out=tmp_path / "tuned")
    assert "own photos are mixed in" in capsys.readouterr().out
    assert load(tuned / "metrics.json")["AP50"] > 80
    old = penet(
        "measure", f"data.root={squares}", f"fpen={tuned}/best.ckpt", "logger.mode=disabled", out=tmp_path / "old"
    )
    assert load(old / "metrics.json")["classes"]["car"]["AP50"] > 80
    penet(*words, "steps=1", "rehearse=false", out=tmp_path / "alone")
    assert "may forget" in capsys.readouterr().out


def test_ctrl_c_ends_a_run_as_it_ends_any_command(words, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(
        CenterModule, "on_train_batch_start", lambda *_: signal.default_int_handler(signal.SIGINT, None)
    )
    assert main([*words, "steps=5", f"out={tmp_path}"]) == 130
    assert "interrupted" in capsys.readouterr().err


def test_gradients_accumulate_into_whole_steps(penet, words, rates, tmp_path):
    def weights(name, *more):
        out = penet(*words, "steps=3", "recipe.warmup=0", *more, out=tmp_path / name)
        return torch.load(out / "last.ckpt")

    accumulated = weights("accumulated", "recipe.accumulate=2")
    assert (len(rates), accumulated["global_step"], accumulated["averaging_state"]["n_averaged"]) == (6, 3, 3)
    assert rates[::2] == rates[1::2]
    key = "network.head.output.weight"
    assert not torch.equal(accumulated["state_dict"][key], weights("plain")["state_dict"][key])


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
    assert "<title>penet: Labels" in next(log.parent.rglob("*.html")).read_text()


def test_an_object_larger_than_a_crop_is_taught_whole_at_a_further_zoom(squares):
    data = VisDroneDataModule("fpen", Recipe.preset(zoom=1, overview=390, crop=64), root=squares)
    crops, rng = data.crops((0,)), np.random.default_rng(0)
    image = replace(data.train_set.images[0], boxes=Boxes.of(np.array([[120.0, 60, 250, 190]])))
    held = crops.prepare(image, read_image(image.path), rng)
    assert np.mean([len(crops.cut(held, rng)[1]) for _ in range(100)]) > 0.6


def test_cpen_learns_background_on_a_joint_set(squares, sequences):
    data = JointDataModule("cpen", sets=f"visdrone:{squares},uavdt:{sequences}")
    crops, rng = data.crops((0,)), np.random.default_rng(0)
    image = next(image for image in data.train_set.images if image.unlabelled)
    _, heat, counted, *_ = crops.sample(crops.prepare(image, read_image(image.path), rng), rng)
    assert counted[heat == 0].mean() > 0.5


@pytest.mark.parametrize(("first", "second"), [("fast", "paper"), ("paper", "fast")])
def test_cpen_is_fine_tuned_under_another_recipe(penet, squares, tiny, tmp_path, first, second):
    words = "train", "cpen", f"data.root={squares}", *tiny, "recipe.crop=128", "steps=1", "logger.mode=disabled"
    start = penet(*words, f"recipe={first}", out=tmp_path / "first") / "best.ckpt"
    tuned = penet(*words, f"recipe={second}", f"init={start}", out=tmp_path / "second") / "best.ckpt"
    assert torch.load(tuned)["penet"]["spec"]["stride"] == torch.load(start)["penet"]["spec"]["stride"]


def test_a_path_is_never_read_as_an_interpolation(penet, squares, tiny, tmp_path):
    (root := tmp_path / "l${a").symlink_to(squares)
    out = penet("train", "fpen", f"data.root={root}", *tiny, "steps=1", "logger.mode=disabled", out=tmp_path / "out")
    assert yaml.safe_load((out / "config.yaml").read_text())["data"]["root"] == str(root)


@pytest.mark.parametrize("words", [["data.root="], ["data.root=''"], ["data=joint", "data.sets=visdrone:"]])
def test_an_empty_root_starts_no_download(refused, monkeypatch, words):
    monkeypatch.setattr("penet.datasets.download.fetch_archive", lambda *_: pytest.fail("a download was started"))
    assert words[-1].partition("=")[0] in refused("train", "fpen", *words)
