import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from penet.cli import main
from penet.formats import coco
from penet.survey.comparison import match

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A network small enough to learn coloured squares in seconds, with nothing to download.
TINY = ["recipe.backbone=test_resnet", "recipe.pretrained=false", "recipe.width=16", "recipe.chip=96", "recipe.zoom=1"]


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Tests use neither the user's caches nor their W&B account."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_") and name != "WANDB_ERROR_REPORTING"]:
            patch.delenv(name)
        for name in ("XDG_CACHE_HOME", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        (home / "netrc").touch()
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets: $DATA, or one beside the checkout."""
    folder = Path(os.environ.get("DATA", Path(__file__).parents[2] / "shared/data"))
    if not (folder / "cameras").is_dir():
        pytest.skip("no real data here")
    return folder


@pytest.fixture(scope="session")
def penet():
    """Run a command that must succeed, and return its output folder."""

    def run(*words, out):
        assert main([*map(str, words), f"out={out}"]) == 0
        return out

    return run


@pytest.fixture
def refused(capsys, tmp_path):
    """Run a command that must end with status 2, one line and no output. Returns the line."""

    def run(*words):
        capsys.readouterr()
        assert main([*map(str, words), f"out={tmp_path / 'refused'}"]) == 2
        assert not (tmp_path / "refused").exists()
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


@pytest.fixture(scope="session")
def survey(penet, tmp_path_factory):
    return penet("simulate", "length=120", "step=20", "width=480", "seed=3", out=tmp_path_factory.mktemp("survey"))


@pytest.fixture(scope="session")
def survey_settings(survey):
    """The settings that name the survey's files, with a prefix and replacements if wanted."""

    def words(prefix="", **changes):
        files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
        values = {key: survey / name for key, name in files.items()} | changes
        return [f"{prefix}{key}={value}" for key, value in values.items()]

    return words


@pytest.fixture(scope="session")
def labelled(penet, survey_settings, tmp_path_factory):
    return penet("labels", *survey_settings(), out=tmp_path_factory.mktemp("labels"))


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """A set in VisDrone's layout: clusters of red cars and green pedestrians, and an ignored strip."""
    root, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    for split, count in (("train", 12), ("val", 5)):
        folder = root / f"VisDrone2019-DET-{split}"
        (folder / "images").mkdir(parents=True)
        (folder / "annotations").mkdir()
        for number in range(count):
            pixels, rows = rng.integers(70, 110, (250, 390, 3), np.uint8), ["0,0,30,8,0,0,0,0"]
            corner = rng.integers((10, 10), (310, 170))
            for offset in ((0, 0), (36, 0), (0, 36), (36, 36)):
                (x, y), (w, h) = corner + offset + rng.integers(0, 8, 2), rng.integers(14, 26, 2)
                category, colour = [(4, (230, 30, 30)), (1, (30, 230, 30))][rng.integers(2)]
                pixels[y : y + h, x : x + w] = colour
                rows.append(f"{x},{y},{w},{h},1,{category},0,0")
            Image.fromarray(pixels).save(folder / f"images/{number:07d}_{split}.jpg", quality=95)
            (folder / f"annotations/{number:07d}_{split}.txt").write_text("\n".join(rows) + "\n")
    return root


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def trained(penet, squares, tmp_path_factory):
    """The run folders of a CPEN and an FPEN that have learnt the squares."""
    words = [f"data.root={squares}", *TINY, "recipe.learning_rate=0.01", "steps=400", "devices=1"]
    return {name: penet("train", name, *words, out=tmp_path_factory.mktemp(name)) for name in ("cpen", "fpen")}


@pytest.fixture(scope="session")
def load():
    return lambda path: json.loads(Path(path).read_text())


@pytest.fixture
def same_labels(penet, survey_settings, labelled, tmp_path):
    """Label the survey with some of its files replaced. The boxes must stay where they were."""

    def check(least=0.985, **changes):
        out = penet("labels", *survey_settings(formats=None, **changes), out=tmp_path / "same")
        matches = match(coco.read(labelled / "annotations.json"), coco.read(out / "annotations.json"))
        assert np.mean([one.iou for one in matches]) >= least
        return out

    return check
