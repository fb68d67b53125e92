"""No photo is both trained and validated on, and results are scored on the split that they are for."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage
from penet.data_modules import CocoDataModule, JointDataModule, VisDroneDataModule
from penet.datasets.coco import Coco
from penet.datasets.division import choose_val
from penet.datasets.visdrone import VisDrone
from penet.datasets.yolo import Yolo
from penet.formats import coco, yolo


def names(labels):
    return {image.name for image in labels.images}


@pytest.fixture
def train(squares):
    return VisDrone(root=squares).load("train")


@pytest.mark.parametrize("name", ["instances_val.json", "test_site.json"])
def test_a_lone_held_out_file_is_trained_on_only_once_divided(train, refused, tiny, tmp_path, name):
    (file := tmp_path / name).write_text(json.dumps(coco.to_file(train, train.images[0].path.parent, tmp_path)))
    assert "data.val_share" in refused("train", "fpen", "data=coco", f"data.root={file}", *tiny, "steps=1")
    data = CocoDataModule("fpen", root=file, val_share=0.25)
    assert (len(data.train_set.images), len(data.val_set.images)) == (9, 3)
    assert names(data.train_set) | names(data.val_set) == names(train)
    assert names(data.source.load("val")) == names(data.val_set)


def test_a_copy_of_a_val_photo_is_not_trained_on(squares, tmp_path):
    root = shutil.copytree(squares, tmp_path / "set")
    copy = root / "VisDrone2019-DET-train/images/0000003_train.jpg"
    copy.write_bytes((root / "VisDrone2019-DET-val/images/0000001_val.jpg").read_bytes() + b"other tags")
    for blank in ("train/images/0000000_train.jpg", "val/images/0000000_val.jpg"):
        Image.new("RGB", (390, 250)).save(root / f"VisDrone2019-DET-{blank}")
    data = VisDroneDataModule("fpen", root=root)
    assert names(data.load("train")) - names(data.train_set) == {copy.name}
    assert len(data.val_set.images) == 5


def test_sets_that_overlap_are_joined_without_a_leak(squares, sequences):
    data = JointDataModule("fpen", sets=f"visdrone:{squares},uavdt:{sequences}")
    trained, validated = ({image.path.read_bytes() for image in side.images} for side in (data.train_set, data.val_set))
    assert not trained & validated
    assert len(data.train_set.images) < len(data.load("train").images)


def test_a_set_whose_splits_are_the_same_is_refused(squares, refused, tiny, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(squares / "VisDrone2019-DET-val", tmp_path / f"set/VisDrone2019-DET-{split}")
    assert "in val too" in refused("train", "fpen", f"data.root={tmp_path / 'set'}", *tiny, "steps=1")


def yolo_set(labels, root, splits):
    """Every split has the same file names."""
    for index, split in enumerate(splits):
        for kind in ("images", "labels"):
            (root / split / kind).mkdir(parents=True)
        for number, image in enumerate(labels.images[4 * index : 4 * index + 4]):
            shutil.copy(image.path, root / f"{split}/images/{number}.jpg")
            (root / f"{split}/labels/{number}.txt").write_text(yolo.to_text(image))
    description = {"names": labels.taxonomy.names} | {split: f"{split}/images" for split in splits}
    (root / "data.yaml").write_text(json.dumps(description))
    return Yolo(root=root)


def perfect(labels, file):
    images = tuple(
        replace(i, name=i.path.name, boxes=replace(i.boxes, scores=i.boxes.confidence)) for i in labels.images
    )
    file.write_text(json.dumps(coco.to_file(replace(labels, images=images), images[0].path.parent, file.parent)))
    return f"predictions={file}"


@pytest.mark.parametrize("kind", ["yolo", "yolo with no val", "coco"])
@pytest.mark.parametrize("split", ["val", "test"])
def test_results_choose_their_own_split(penet, load, train, tmp_path, kind, split):
    parts = ("train", "test") if "no val" in kind else ("train", "val", "test")
    source = yolo_set(train, root := tmp_path / "set", parts)
    if kind == "coco":
        for part in parts:
            perfect(source.load(part), root / f"{part}/labels.json")
    predictions = perfect(source.load(split), tmp_path / "found.json")
    out = penet("evaluate", f"data={kind[:4]}", f"data.root={root}", predictions, out=tmp_path / "out")
    metrics = load(out / "metrics.json")
    assert (metrics["split"], metrics["AP"], metrics["images"]) == (split, 100, len(source.load(split).images))


def photos(names, size=(400, 300), labels=lambda number: [0]):
    return [
        LabelledImage(0, name, Path(name), size, Boxes.of(np.ones((len(labels(n)), 4)), labels(n)), group=name)
        for n, name in enumerate(names)
    ]


def test_each_camera_and_common_class_is_on_both_sides():
    main = photos([f"DJI_{n:04d}.jpg" for n in range(160)], labels=lambda n: [0] * 9 + [1] * 3 * (20 <= n < 50))
    images = main + photos([f"zoom_{n}.jpg" for n in range(60)], size=(800, 600))
    val = choose_val(images, 0.2, ())
    for measure in (lambda i: 1, lambda i: i.size == (400, 300), lambda i: (i.boxes.labels == 1).sum()):
        assert 0.1 < sum(map(measure, val)) / sum(map(measure, images)) < 0.3
    assert sum((a in val) != (b in val) for a, b in pairwise(images)) <= 10  # photos that may overlap


@given(st.lists(st.integers(10, 20), min_size=6, max_size=12), st.sampled_from(["v{}/{}.jpg", "v{}_f{:03d}.png"]))
def test_frames_of_a_video_stay_together_in_any_order(lengths, pattern):
    images = photos([pattern.format(video, frame) for video, length in enumerate(lengths) for frame in range(length)])
    val = choose_val(images, 0.2, ())
    videos = Counter(int(re.search(r"\d+", image.name)[0]) for image in val)
    assert videos
    assert all(lengths[video] == count for video, count in videos.items())
    assert set(choose_val(images[::-1], 0.2, ())) == set(val)


@given(st.lists(st.text("ab01/_.", min_size=1, max_size=5), min_size=2, max_size=30, unique=True))
def test_any_two_photos_can_be_divided(names):
    assert 0 < len(choose_val(photos(names), 0.2, ())) < len(names)


def test_a_run_is_scored_on_its_own_val_photos_after_the_set_has_changed(penet, load, train, tiny, tmp_path):
    def data(labels):
        images = tuple(replace(image, split=None) for image in labels.images)
        content = coco.to_file(replace(labels, images=images), images[0].path.parent, tmp_path)
        (tmp_path / "set.json").write_text(json.dumps(content))
        return "data=coco", f"data.root={tmp_path / 'set.json'}"

    words = data(replace(train, images=train.images[:6]))
    run = penet("train", "fpen", *words, *tiny, "steps=1", "logger.mode=disabled", out=tmp_path / "run")
    own = names(Coco(root=tmp_path / "set.json").load("val"))
    words = data(train)
    assert names(Coco(root=tmp_path / "set.json").load("val")) != own
    found = penet("predict", f"source={train.images[0].path.parent}", f"fpen={run / 'best.ckpt'}", out=tmp_path / "p")
    scored = penet("evaluate", *words, f"predictions={found}", out=tmp_path / "scored")
    assert load(scored / "metrics.json")["images"] == len(own)
    assert (
        names(Coco(root=tmp_path / "set.json").following(coco.read(found / "detections.json").held_out).load("val"))
        == own
    )


def test_a_network_that_stores_no_val_photos_had_the_last_by_name():
    images = photos([f"{n:02d}.jpg" for n in range(20)], labels=lambda n: [n // 16] * 5)
    assert choose_val(images, 0.2, None) == images[16:] != choose_val(images, 0.2, ())
