import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet import Boxes, UserError
from penet.core.labelled import ANY_CLASS
from penet.datasets import LabelledImage, Taxonomy
from penet.datasets.coco import Coco
from penet.datasets.voc import Voc
from penet.formats import voc

OBJECT = (
    "<object><name>{}</name>{}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
CAR = OBJECT.format("car", "", 11, 21, 30, 40)


def write(root, xml, photo, objects=CAR):
    for path in (root / xml, root / photo):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (100, 80)).save(root / photo)
    (root / xml).write_text(f"<annotation><filename>other name</filename>{objects}</annotation>")


def names(source, split):
    return [image.name for image in source.load(split).images]


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_what_labels_writes_is_read_back(labelled, split):
    ours, theirs = (source.load(split) for source in (Voc(root=labelled / "voc"), Coco(root=labelled)))
    assert ours.taxonomy.names == theirs.taxonomy.names
    for own, other in zip(ours.images, theirs.images, strict=True):
        assert (own.path.stem, own.size, len(own.boxes)) == (other.path.stem, other.size, len(other.boxes))
        assert own.regions.labels.tolist() == other.regions.labels.tolist()
        np.testing.assert_allclose(own.regions.xyxy, other.regions.xyxy, atol=1)


@given(
    st.lists(st.tuples(*[st.integers(0, 40)] * 2, *[st.integers(1, 40)] * 2), max_size=5), st.text("a<&é 1", min_size=1)
)
def test_whole_pixels_and_any_name_survive(tmp_path_factory, rows, name):
    xyxy = np.reshape(rows, (-1, 2, 2)).cumsum(1).reshape(-1, 4).astype(float)
    image = LabelledImage(1, "a.jpg", None, (100, 80), Boxes.of(xyxy))
    (root := tmp_path_factory.mktemp("voc") / "a.xml").write_text(
        voc.to_xml(image, "a.jpg", Taxonomy.flat([f"x{name}x"]))
    )
    labels = Voc(root=root.parent).load("all")
    np.testing.assert_array_equal(labels.images[0].boxes.xyxy, xyxy)
    assert labels.taxonomy.names == (f"x{name}x",) * bool(rows)


@pytest.mark.parametrize(("xml", "photo"), [("{}/{}.xml", "{}/{}.jpg"), ("labels/{}/{}.XML", "images/{}/{}.png")])
def test_a_folder_for_each_split_may_repeat_names(tmp_path, xml, photo):
    for folder in ("Train", "valid", "test"):
        write(tmp_path, xml.format(folder, 1), photo.format(folder, 1))
    (tmp_path / "notes.xml").write_text("<notes/>")
    for split, folder in (("train", "Train"), ("val", "valid"), ("test", "test")):
        assert names(Voc(root=tmp_path), split) == [photo.format(folder, 1)]


def test_lists_divide_the_set_and_test_is_never_validated_on(tmp_path):
    for number in range(7):
        write(tmp_path, f"VOC2007/Annotations/{number}.xml", f"VOC2007/JPEGImages/{number}.jpg")
    shutil.copytree(tmp_path / "VOC2007/JPEGImages", tmp_path / "VOC2007/SegmentationClass")
    (lists := tmp_path / "VOC2007/ImageSets/Main").mkdir(parents=True)
    for name, text in {"trainval": "0\r\n1\r\n2\r\n\r\n3\r\n4", "test": "5.jpg", "car_val": "0 -1"}.items():
        (lists / f"{name}.txt").write_text(text)

    def stems():
        return ["".join(name[-5] for name in names(Voc(root=tmp_path), split)) for split in ("train", "val", "test")]

    assert stems() == ["0123", "4", "5"]
    (lists / "val.txt").write_text("1")
    assert stems() == ["0234", "1", "5"]
    (lists / "val.txt").write_text("9")
    with pytest.raises(UserError, match=r"val\.txt lists 9"):
        stems()


def test_ignored_regions_and_a_set_that_counts_from_0(tmp_path):
    more = OBJECT.format("car", "<difficult>1</difficult>", 9, 9, 0, 0) + OBJECT.format("DontCare", "", 5, 5, 7, 7)
    write(tmp_path, "a.xml", "a.jpg", CAR + more)
    labels = Voc(root=tmp_path).load("all")
    (image,) = labels.images
    assert (labels.taxonomy.names, image.size, image.boxes.xyxy.tolist()) == (("car",), (100, 80), [[11, 21, 30, 40]])
    assert (image.ignored.labels.tolist(), image.ignored.xyxy[0].tolist()) == ([0, ANY_CLASS], [0, 0, 9, 9])


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ("<object>", "mismatched tag"),
        ("<object><name>car</name></object>", "no <xmin>"),
        (CAR.replace("11", "nan"), "number"),
    ],
)
def test_a_bad_file_is_named(refused, tiny, tmp_path, objects, cause):
    write(tmp_path / "set", "a.xml", "a.jpg", objects)
    message = refused("train", "fpen", "data=voc", f"data.root={tmp_path / 'set'}", *tiny)
    assert "a.xml" in message
    assert cause in message
