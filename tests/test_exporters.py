"""Label sets and results as other tools write them."""

import json
from itertools import product

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from penet import Boxes, UserError
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.rasters import open_raster
from penet.core.taxonomy import Taxonomy
from penet.datasets.coco import Coco
from penet.datasets.export import Exporter
from penet.datasets.voc import Voc
from penet.datasets.yolo import Yolo
from penet.formats import coco

BOX = [10, 20, 40, 30]
ROW = "0 0.25 0.3125 0.3 0.125"


@pytest.fixture
def files(tmp_path):
    """Writes text, JSON, or for a number a photo with that EXIF orientation."""

    def write(contents):
        for name, content in contents.items():
            (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                (exif := Image.Exif())[274] = content
                Image.new("RGB", (100, 80)).save(path, exif=exif)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "set"

    return write


def coco_file(*names, **changes):
    return {
        "images": [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "pole", "supercategory": "pole"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [10, 20, 30, 10]} | changes for n in range(len(names))
        ],
    }


def photos(source, split):
    return [image.path.relative_to(source.root).as_posix() for image in source.load(split).images]


@pytest.mark.parametrize(
    "changes",
    [
        {"bbox": [40, 30, -30, -10]},
        {"bbox": [20, 10, 10, 30], "attributes": {"rotation": 270.0}},
        {"iscrowd": 1, "segmentation": {"counts": [1], "size": [80, 100]}},
        {"iscrowd": None, "attributes": {"rotation": 0}},
    ],
)
def test_boxes_as_annotation_tools_write_them(files, changes):
    (image,) = Coco(root=files({"a.json": coco_file("a.jpg", **changes)})).load("all").images
    np.testing.assert_allclose(image.boxes.xyxy, [BOX])


def test_real_crowds_stay_ignored_regions(files):
    content = coco_file(*"abcdefghij")
    content["annotations"][0] |= {"iscrowd": 1, "segmentation": {"counts": [1]}}
    root = files({"a.json": content})
    assert [len(Coco(root=root, crowds=word).load("all").images[0].ignored) for word in ("auto", "objects")] == [1, 0]


@pytest.mark.parametrize(("extra", "expected"), [({}, [60, 50, 90, 60]), ({"penet": {}}, BOX)])
def test_other_tools_label_a_half_turned_photo_as_it_is_shown(files, extra, expected):
    (image,) = Coco(root=files({"a.json": coco_file("a.jpg") | extra, "a.jpg": 3})).load("all").images
    assert image.boxes.xyxy.tolist() == [expected]


def test_roboflows_root_category_is_no_class(files):
    content = coco_file("a.jpg")
    content["categories"].insert(0, {"id": 0, "name": "pole", "supercategory": "none"})
    assert Coco(root=files({"a.json": content})).load("all").taxonomy.names == ("pole",)


def test_photos_are_found_in_their_own_split_only(files):
    contents = {
        f"annotations/instances_{subset}.json": coco_file("1.jpg", "2.jpg") for subset in ("Train", "Validation")
    }
    contents |= dict.fromkeys(("images/Train/1.jpg", "images/Train/2.jpg", "images/Validation/1.jpg"), 1)
    source = Coco(root=files(contents))
    assert photos(source, "train") == ["images/Train/1.jpg", "images/Train/2.jpg"]
    assert [image.path.is_file() for image in source.load("val").images] == [True, False]
    assert photos(source, "val")[0] == "images/Validation/1.jpg"


def test_a_servers_path_leads_to_the_one_photo_of_that_name(files):
    source = Coco(root=files({"result.json": coco_file("..\\upload\\4\\a.jpg"), "images/a.jpg": 1}))
    assert photos(source, "all") == ["images/a.jpg"]
    files({"copies/a.jpg": 1})
    with pytest.raises(UserError, match="several photos"):
        source.load("all")


@pytest.mark.parametrize(
    ("description", "row"),
    [
        ({"data.yaml": "names: [pole]\ntrain: .\\images\\train\\\nvalidation: images/val"}, f"{ROW} 17"),
        ({"data.yaml": "names: [pole]\ntrain: images/train\nval: images/val\nkpt_shape: [1, 2]"}, f"{ROW} 0.9 0.9"),
        ({"obj.names": "pole", "train.txt": "data/images/train/a.jpg", "valid.txt": "C:\\images\\val\\a.jpg"}, ROW),
        ({"classes.txt": "pole"}, ROW),
    ],
)
def test_yolo_sets_keep_their_own_splits_and_boxes(files, capsys, description, row):
    contents = {"images/train/a.jpg": 1, "images/val/a.jpg": 1, "labels/train/a.txt": row, "labels/val/a.TXT": row}
    source = Yolo(root=files(contents | description | {"labels/train/lost.txt": row}))
    for split in ("train", "val"):
        assert photos(source, split) == [f"images/{split}/a.jpg"]
        np.testing.assert_allclose(source.load(split).images[0].boxes.xyxy, [BOX])
    assert "lost.txt" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["stems", "names", "text"])
def test_ultralytics_results_score_100(files, penet, load, tmp_path, form):
    contents = {"classes.txt": "pole"}
    results = []
    for number in range(1, 13):
        row = f"0 {(25 + 4 * number) / 100} 0.3125 0.3 0.125"
        contents |= {f"images/{number}.jpg": 1, f"labels/{number}.txt": row, f"../text/{number}.txt": f"{row} 0.9"}
        key = {"image_id": number} if form == "stems" else {"image_id": 0, "file_name": f"{number}.jpg"}
        results.append(key | {"category_id": 1, "bbox": [10 + 4 * number, 20, 30, 10], "score": 0.9})
    root = files(contents | {"../predictions.json": results})
    predictions = tmp_path / ("text" if form == "text" else "predictions.json")
    out = penet(
        "evaluate", "data=yolo", f"data.root={root}", "split=all", f"predictions={predictions}", out=tmp_path / "out"
    )
    assert load(out / "metrics.json")["AP"] == 100


def test_a_prj_file_gives_a_picture_its_crs(files):
    wkt = rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI")
    root = files({"map.jpg": 1, "map.jgw": "0.1\n0\n0\n-0.1\n500000.05\n5599999.95\n", "map.prj": wkt})
    with open_raster(root / "map.jpg") as raster:
        assert rasterio.CRS.from_wkt(raster.crs).to_epsg() == 32633
        np.testing.assert_allclose(raster.transform[:, 2], [500_000, 5_600_000])


sides = st.tuples(st.integers(0, 60), st.integers(0, 40), st.integers(2, 40), st.integers(2, 40), st.integers(0, 1))
class_names = st.lists(
    st.text("aZ ł杆:#<&'7", min_size=1, max_size=4).map(str.strip).filter(bool),
    min_size=2,
    max_size=2,
    unique_by=str.casefold,
)


@settings(max_examples=25)
@given(st.lists(st.lists(sides, min_size=1, max_size=4), min_size=3, max_size=3), class_names)
def test_whatever_penet_writes_it_reads_back(tmp_path_factory, tables, names):
    root, images = tmp_path_factory.mktemp("round"), []
    for number, (rows, split) in enumerate(zip(map(np.array, tables), ("train", "val", "test"), strict=True), 1):
        Image.new("RGB", (100, 80)).save(path := root / f"photo {number}.png")
        boxes = Boxes(np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]).astype(float), rows[:, 4])
        images.append(LabelledImage(number, path.name, path, (100, 80), boxes, split=split))
    labels = LabelSet(Taxonomy.flat(names), tuple(images))
    (root / "annotations.json").write_text(json.dumps(coco.to_file(labels, root, root)))
    Exporter(labels, root / "out", root / "none").write(["coco", "yolo", "voc"])
    sources = Coco(root=root), Coco(root=root / "out/coco"), Yolo(root=root / "out/yolo"), Voc(root=root / "out/voc")
    for source, image in product(sources, images):
        found = source.load(image.split)
        (own,) = found.images
        assert (own.path.read_bytes(), own.size) == (image.path.read_bytes(), image.size)
        assert [found.taxonomy.names[label] for label in own.boxes.labels] == [names[n] for n in image.boxes.labels]
        np.testing.assert_allclose(own.boxes.xyxy, image.boxes.xyxy, atol=0.01)


def test_yolo_paints_out_a_mark_that_has_no_label(files, tmp_path):
    root = files({"a.png": 1})
    boxes, ignored = (Boxes.of(np.array([xyxy], float)) for xyxy in ([10, 10, 30, 30], [20, 20, 60, 60]))
    image = LabelledImage(1, "a.png", root / "a.png", (100, 80), boxes, ignored, objects=(1, 2), split="train")
    Exporter(LabelSet(Taxonomy.flat(["pole"]), (image,), splits={1: "train"}), tmp_path, tmp_path).write(
        ["yolo", "voc"]
    )
    painted = np.asarray(Image.open(tmp_path / "yolo/images/train/a.png")).any(2)
    assert (painted.sum(), painted[20:60, 20:60].sum(), painted[10:30, 10:30].sum()) == (1500, 1500, 0)
    assert not np.asarray(Image.open(tmp_path / "voc/JPEGImages/a.png")).any()
