"""Each figure of `recipe=paper`."""

import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from penet.core.boxes import Boxes
from penet.data_modules import UAVDTDataModule, VisDroneDataModule
from penet.detection.recipe import Recipe
from penet.detection.targets import centernet_radius, draw_targets
from penet.models.losses import focal_loss, size_and_offset_losses
from penet.models.schedule import rate_factor

PAPER = Recipe.preset("paper")


def test_the_settings():
    expected = {
        **{"backbone": "resnet50.a1_in1k", "optimizer": "adamw", "weight_decay": 0, "batch_size": 16, "epochs": 200},
        **{"heat_loss": "focal", "box_loss": "l1", "box_weight": 0.1, "merge_share": 0.8, "mrm": True, "pastes": 5},
    }
    assert PAPER.model_dump(include=set(expected)) == expected


def test_the_rate_falls_tenfold_at_epochs_90_and_120():
    rates = [PAPER.learning_rate * rate_factor(epoch / 200, PAPER) for epoch in (0, 89.9, 90, 119.9, 120, 200)]
    assert rates == pytest.approx([1.25e-4, 1.25e-4, 1.25e-5, 1.25e-5, 1.25e-6, 1.25e-6])


def test_the_sizes_and_caps(squares, sequences):
    fpen, cpen = (VisDroneDataModule(name, PAPER, root=squares).spec for name in ("fpen", "cpen"))
    assert (fpen.stride, fpen.scale.chip, fpen.scale.crop, fpen.channels.shape) == (4, 512, 512, (11, 14))
    assert (cpen.stride, round(390 * cpen.zoom), cpen.scale.crop, cpen.fitted) == (4, 512, 512, False)
    assert (cpen.most_chips, fpen.most_in_chip, fpen.most_objects) == (10, 100, 500)
    assert UAVDTDataModule("cpen", PAPER, root=sequences, stride=1).spec.most_chips == 5


def test_centernets_targets():
    assert centernet_radius(np.array([10.0, 10])) == pytest.approx(2.7, abs=0.05)
    box = Boxes(np.array([[13.0, 13, 53, 53]]), np.zeros(1, int))
    targets = draw_targets(box, Boxes.empty(), np.eye(1, dtype=bool), 64, 4, centernet=True)
    assert np.argwhere(targets.weight).tolist() == [[8, 8]]
    assert targets.heat[8, 7:10, 0] == pytest.approx(np.exp(-np.array([1, 0, 1]) / (2 * (5 / 6) ** 2)))


def test_the_losses():
    chance, heat = torch.tensor([0.7, 0.4]), torch.tensor([1, 0.5])
    expected = -(0.3**2) * np.log(0.7) - 0.5**4 * 0.4**2 * np.log(0.6)
    assert float(focal_loss(chance.logit(), heat).sum()) == pytest.approx(expected, rel=1e-4)
    size, offset = size_and_offset_losses(torch.tensor([[0.0, 0, 16, 8]]), torch.tensor([[0.0, 0, 8, 8]]), 4)
    assert (float(size), float(offset)) == (1, 0.5)


@pytest.mark.parametrize("recipe", ["paper", "accurate"])
def test_the_recipe_trains_and_predicts(penet, squares, tiny, load, tmp_path, recipe):
    words = f"recipe={recipe}", f"data.root={squares}", *tiny, "recipe.crop=96", "steps=2", "logger.mode=disabled"
    files = [f"{n}={penet('train', n, *words, 'devices=1', out=tmp_path / n) / 'best.ckpt'}" for n in ("fpen", "cpen")]
    found = penet(
        "predict", f"source={next(squares.rglob('*.jpg'))}", *files, "min_score=0", "chip_score=0", out=tmp_path / "out"
    )
    assert 0 < len(load(found / "detections.json")["annotations"]) <= (500 if recipe == "paper" else 10**5)


def test_the_papers_recipe_learns(penet, squares, tiny, load, tmp_path):
    """With a higher rate, which stands in for its 200 epochs."""
    words = "recipe=paper", f"data.root={squares}", *tiny, "recipe.crop=64", "recipe.depth=8", "logger.mode=disabled"
    out = penet("train", "fpen", *words, "recipe.learning_rate=0.01", "steps=400", "devices=1", out=tmp_path)
    assert load(out / "metrics.json")["AP50"] > 60


def test_every_name_in_the_table_of_the_papers_exists():
    names = re.findall(r"`(\w+\.[\w.]+)`", (Path(__file__).parents[1] / "docs/papers.md").read_text())
    assert len([pkgutil.resolve_name(f"penet.{name}") for name in names]) > 25
