import json
import shutil
import weakref
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.images import read_image
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.data_modules import CocoDataModule, RailwayDataModule, VisDroneDataModule, stream
from penet.data_modules.crops import Crops
from penet.datasets.coco import Coco
from penet.datasets.splits import by_place, select, stored_parts
from penet.detection.recipe import Recipe
from penet.formats import coco, visdrone

rows = st.lists(st.tuples(*[st.integers(0, 3000)] * 4, st.integers(0, 1), st.integers(0, 11)), max_size=8)


@given(rows, st.sampled_from([",", ", ", ";", "\t", " "]), st.sampled_from(["\n", "\r\n", ",\n", "\n\n"]))
def test_visdrone_rows_survive_any_spelling(tmp_path_factory, table, separator, ending):
    path = tmp_path_factory.getbasetemp() / "rows.txt"
    path.write_bytes("".join(separator.join(map(str, (*row, 0, 0))) + ending for row in table).encode("utf-8-sig"))
    boxes, ignored = visdrone.read_labels(path)
    assert boxes.xyxy.tolist() == [[x, y, x + w, y + h] for x, y, w, h, _, category in table if category]
    assert [visdrone.TAXONOMY.ids[label] for label in boxes.labels] == [row[5] for row in table if row[5]]
    assert len(ignored) == sum(row[5] == 0 for row in table)


@pytest.mark.parametrize(
    "row",
    ["1,2,3", "1.950;2;3;4;1;1;0;0", "1,2,x,4,1,1,0,0", "1,2,-3,4,1,1,0,0", "1,2,3,4,1,12,0,0", "1,2,nan,4,1,1,0,0"],
)
def test_a_malformed_row_is_named_and_nothing_is_written(squares, refused, tmp_path, row):
    shutil.copytree(squares, tmp_path / "set")
    (tmp_path / "set/VisDrone2019-DET-train/annotations/0000003_train.txt").write_text(f"1,2,3,4,1,1,0,0\n{row}\n")
    assert "0000003_train.txt, line 2" in refused("train", "fpen", f"data.root={tmp_path / 'set'}")


def test_an_image_without_annotations_is_refused(squares, refused, tmp_path):
    shutil.copytree(squares, tmp_path / "set")
    (tmp_path / "set/VisDrone2019-DET-val/annotations/0000001_val.txt").unlink()
    assert "0000001_val" in refused("train", "fpen", f"data.root={tmp_path / 'set'}")


def test_a_truncated_photo_is_refused_before_training(squares, refused, tmp_path):
    photo = shutil.copytree(squares, tmp_path / "set") / "VisDrone2019-DET-val/images/0000002_val.jpg"
    photo.write_bytes(photo.read_bytes()[:9000])
    assert "0000002_val.jpg cannot be read" in refused("train", "fpen", f"data.root={tmp_path / 'set'}")


def coco_set(names):
    return {
        "images": [{"id": 3 * n, "file_name": name, "width": 40, "height": 30} for n, name in enumerate(names)],
        "categories": [{"id": 9, "name": "b"}, {"id": 0, "name": "a"}],
        "annotations": [
            {"id": n, "image_id": 3 * n, "category_id": 9, "bbox": [1, 2, 3, 4]} for n in range(len(names))
        ],
    }


@pytest.mark.parametrize(
    ("file", "photos"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}.json", "images"),
        ("annotations/{}.json", "images/{}"),
    ],
)
def test_coco_layouts_with_a_file_for_each_split(tmp_path, file, photos):
    for split in ("train", "val"):
        for path in (tmp_path / file.format(split), tmp_path / photos.format(split) / f"{split}.jpg"):
            path.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file.format(split)).write_text(json.dumps(coco_set([f"{split}.jpg"])))
        Image.new("RGB", (40, 30)).save(path)
    data = CocoDataModule("fpen", root=tmp_path)
    assert [labels.images[0].path.name for labels in (data.train_set, data.val_set)] == ["train.jpg", "val.jpg"]
    told = CocoDataModule("fpen", root=tmp_path, images=tmp_path)
    assert told.val_set.images[0].path == data.val_set.images[0].path
    assert data.train_set.taxonomy.ids == (0, 9)
    assert data.train_set.images[0].boxes.labels.tolist() == [1]


def test_one_coco_file_is_divided_without_overlap(tmp_path):
    (tmp_path / "set.json").write_text(json.dumps(coco_set([f"{n}.jpg" for n in range(10)])))
    source = Coco(root=tmp_path)
    names = {split: [image.name for image in source.load(split).images] for split in ("train", "val", "all")}
    assert names["val"] == ["8.jpg", "9.jpg"]
    assert names["train"] + names["val"] == names["all"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["annotations"][0].update(bbox=[1, 2, 3]), r"annotations\[0\].bbox"),
        (lambda c: c["annotations"][0].update(category_id=5), "category_id 5"),
        (lambda c: c["images"][1].update(id=0), "image_id 0 more than once"),
        (lambda c: c.pop("images"), "images: Field required"),
        (lambda c: c.update(penet={"version": 2}), "newer penet"),
    ],
)
def test_bad_coco_files_are_refused(tmp_path, change, message):
    change(content := coco_set(["a.jpg", "b.jpg"]))
    (tmp_path / "set.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        coco.read(tmp_path / "set.json")


def test_a_label_set_of_format_1_opens_whole(tmp_path):
    (tmp_path / "annotations.json").write_text("""{
        "penet": {"version": 1, "image_folders": ["../p", "/p"], "objects": [{"id": "P-1", "x": 5.5, "y": 6.5}]},
        "images": [{"id": 1, "file_name": "a/b.JPG", "width": 40, "height": 30}],
        "categories": [{"id": 1, "name": "pole", "supercategory": "pole"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "area": 12, "iscrowd": 1, "object_id": 7},
            {"id": 2, "image_id": 1, "category_id": 1, "bbox": [5, 6, 7, 8], "iscrowd": 0, "object_id": "P-1"}
        ]}""")
    labels = coco.read(tmp_path / "annotations.json")
    (image,) = labels.images
    assert (labels.taxonomy, labels.places) == (Taxonomy.flat(["pole"]), {"P-1": (5.5, 6.5)})
    assert (image.path, image.objects) == (tmp_path / "../p/a/b.JPG", ("P-1", 7))
    assert (image.boxes.xyxy.tolist(), image.ignored.xyxy.tolist()) == ([[5, 6, 12, 14]], [[1, 2, 4, 6]])


def labelled_objects(labels):
    return {mark for image in labels.images for mark in image.objects[: len(image.boxes)]}


def corridor(ids, reach):
    """Each photo shows the objects within `reach` of it: a corridor if that is short, a compact site if long."""
    images = []
    for spot in range(len(ids)):
        shown = tuple(ids[max(0, spot - reach + 1) : spot + reach])
        boxes = Boxes(np.tile([0.0, 0, 5, 5], (len(shown), 1)), np.zeros(len(shown), int))
        images.append(LabelledImage(spot, str(spot), None, (9, 9), boxes, objects=shown))
    return LabelSet(Taxonomy.flat("a"), tuple(images), {id_: (3.0, 30.0 * spot) for spot, id_ in enumerate(ids)})


@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 99))
def test_no_object_is_on_both_sides_of_a_survey_split(count, reach, seed):
    ids = np.random.default_rng(seed).permutation(count).tolist()
    labels = corridor(ids, reach)
    train, val = (select(labels, split, 0.2) for split in ("train", "val"))
    assert labelled_objects(val) == set(ids[-max(1, round(0.2 * count)) :])
    assert labelled_objects(train)
    assert not labelled_objects(train) & labelled_objects(val)
    assert sorted(image.id for image in train.images + val.images) == list(range(count))
    if 4 * reach < count:  # in a corridor, training does not even see them
        assert not {mark for image in train.images for mark in image.objects} & labelled_objects(val)


@given(st.integers(3, 30), st.integers(1, 30))
def test_a_stored_split_keeps_every_object_in_one_part(count, reach):
    labels = by_place(corridor(list(range(count)), reach), 0.2, 0.15)
    parts = stored_parts(labels)
    assert sum(len(part.images) for part in parts.values()) == count
    for name, part in parts.items():
        assert {labels.splits[mark] for mark in labelled_objects(part)} <= {name}
    if count >= 10:
        assert all(labelled_objects(parts[name]) for name in ("train", "val", "test"))


def test_a_set_with_a_stored_split_uses_it_unless_a_share_is_given(labelled, load):
    stored = {image["file_name"]: image["split"] for image in load(labelled / "annotations.json")["images"]}
    source = Coco(root=labelled)
    assert {image.name: split for split in ("train", "val", "test") for image in source.load(split).images} == stored
    source = Coco(root=labelled, val_share=0.4)
    assert len(labelled_objects(source.load("val"))) == 3
    assert len(source.load("train").images) + len(source.load("val").images) == len(stored)


def test_the_railway_set_equals_that_of_penet_labels(survey, labelled):
    files = {"cameras": "params", "cloud": "cloud.laz", "images": "images", "objects": "objects.geojson"}
    data = RailwayDataModule("fpen", **{key: survey / name for key, name in files.items()})
    stored = CocoDataModule("fpen", root=labelled)
    for ours, theirs in zip(data.val_set.images, stored.val_set.images, strict=True):
        assert (ours.name, ours.objects) == (theirs.name, theirs.objects)
        np.testing.assert_allclose(ours.boxes.xyxy, theirs.boxes.xyxy, atol=0.02)


@pytest.mark.parametrize("zoom", [0.4, 1.0, 1.7])
def test_boxes_stay_on_their_objects_through_cropping_and_augmentation(squares, zoom):
    data = VisDroneDataModule("fpen", Recipe.preset("fast", zoom=zoom, chip=192), root=squares)
    images, heat, *_ = next(iter(data.train_dataloader()))
    for label, channel in (("car", 0), ("pedestrian", 1)):
        batch, row, column = (heat[..., visdrone.TAXONOMY.names.index(label)] == 1).nonzero(as_tuple=True)
        assert len(batch)
        assert (images[batch, 4 * row + 2, 4 * column + 2].argmax(1) == channel).float().mean() > 0.9


def test_ignored_regions_reach_the_crop_with_their_class(squares):
    recipe = Recipe.preset("fast", zoom=0.5, crop=256)
    data = VisDroneDataModule("fpen", recipe, root=squares)
    image = replace(data.train_set.images[0], ignored=Boxes(np.array([[0.0, 0, 99, 99]]), np.array([3])))
    crops, rng = Crops(data.train_set, data.spec, data.recipe, (0,)), np.random.default_rng(0)
    _, objects, ignored = crops.cut(crops.prepare(image, read_image(image.path), rng), rng)
    assert (objects.labels.tolist(), ignored.labels.tolist()) == (image.boxes.labels.tolist(), [3])


def test_the_loader_holds_a_bounded_weight_of_photos(squares, monkeypatch):
    monkeypatch.setattr(stream, "MOST_BYTES", 3 * 250 * 390 * 3)
    crops, held = VisDroneDataModule("fpen", root=squares).crops((0,)), weakref.WeakSet()
    hold = crops.hold
    monkeypatch.setattr(crops, "hold", lambda rng: held.add(one := hold(rng)) or one)
    assert 3 <= max(len(held) for _ in islice(crops.stream(), 200)) <= 4
