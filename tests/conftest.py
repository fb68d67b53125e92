import importlib
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from wandb.proto import wandb_internal_pb2

from penet.cli import main
from penet.formats import coco
from penet.survey.labelling.comparison import match

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A network small enough to learn coloured squares in seconds, with nothing to download.
TINY = ["recipe.backbone=test_resnet", "recipe.pretrained=false", "recipe.width=16", "recipe.chip=96", "recipe.zoom=1"]
TINY += ["recipe.batch_size=8", "recipe.overview=200"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("no GPU here")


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
def sequences(squares, tmp_path_factory):
    """The training squares in UAVDT's layout, three frames a sequence. As there, only vehicles are labelled."""
    root = tmp_path_factory.mktemp("uavdt")
    (truth := root / "UAV-benchmark-MOTD_v1.0/GT").mkdir(parents=True)
    photos = iter(sorted((squares / "VisDrone2019-DET-train/images").iterdir()))
    for name in ("M0101", "M0201", "M0202", "M0203"):
        (folder := root / "UAV-benchmark-M" / name).mkdir(parents=True)
        rows = []
        for frame in (3, 1, 2):
            shutil.copy(source := next(photos), folder / f"img{frame:06d}.jpg")
            lines = (source.parents[1] / "annotations" / f"{source.stem}.txt").read_text().split()
            rows += [f"{frame},1,{line.removesuffix(',1,4,0,0')},1,1,1\n" for line in lines if line.endswith(",4,0,0")]
        (truth / f"{name}_gt_whole.txt").write_text("".join(rows))
        (truth / f"{name}_gt_ignore.txt").write_text("1,9,0,0,30,8,1,-1,-1\n" if name != "M0201" else "")
    return root


@pytest.fixture(scope="session")
def wandb_log():
    """Read a folder's one offline run back: its id, its settings, the keys it logged, and its artifacts' files."""

    def records(path):  # LevelDB's log format: blocks of 32 KB, with a 7-byte header on each piece of a record
        content, start, record = path.read_bytes(), 7, b""
        while start + 7 <= len(content):
            length, kind = struct.unpack_from("<HB", content, start + 4)
            record, start = record + content[start + 7 : start + 7 + length], start + 7 + length
            if kind in (1, 4):
                yield wandb_internal_pb2.Record.FromString(record)
                record = b""
            start += -start % 32768 if -start % 32768 < 7 else 0

    def read(folder):
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        found = list(records(path))
        run = next(record.run for record in found if record.HasField("run"))
        return SimpleNamespace(
            id=run.run_id,
            config={
                item.key: json.loads(item.value_json)
                for item in (*run.config.update, *(item for record in found for item in record.config.update))
            },
            keys={item.key or item.nested_key[0] for record in found for item in record.history.item},
            steps=[record.history.step.num for record in found if record.HasField("history")],
            status=next((record.exit.exit_code for record in found if record.HasField("exit")), None),
            artifacts={
                record.artifact.type: [entry.path for entry in record.artifact.manifest.contents]
                for record in found
                if record.HasField("artifact")
            },
        )

    return read


@pytest.fixture(scope="session")
def command():
    """The words that run the installed command."""
    return [str(Path(sys.executable).with_name("penet"))]


@pytest.fixture
def torchrun():
    """Run a command as two machines on loopback, each with one process."""

    def run(*words, cwd):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        start = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
        nodes = [
            subprocess.Popen(
                [*start, f"--master-port={port}", f"--node-rank={rank}", "-m", "penet", *map(str, words)],
                cwd=cwd,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
            for rank in range(2)
        ]
        try:
            assert [node.wait(300) for node in nodes] == [0, 0]
        finally:
            for node in nodes:
                node.terminate()

    return run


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
