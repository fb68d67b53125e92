"""Each layout that `penet labels` writes, read back by another project's reader."""

import shutil
from pathlib import Path

import globox
import numpy as np
import pytest
import rasterio
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pyproj import Transformer
from torchvision.datasets import VOCDetection

from penet.datasets.splits import select
from penet.formats import coco

SPLITS = ("train", "val", "test")


@pytest.fixture(params=SPLITS)
def part(request, labelled):
    """A split's name, and its images by the stem that the exports give them."""
    labels = select(coco.read(labelled / "annotations.json"), request.param)
    assert sum(len(image.boxes) for image in labels.images)
    return request.param, {Path(image.name).stem: image for image in labels.images}


def test_coco(labelled, part):
    split, images = part
    plain = COCO(labelled / f"coco/annotations/instances_{split}.json")
    assert len(plain.imgs) == len(images)
    for entry in plain.imgs.values():
        image = images[Path(entry["file_name"]).stem]
        assert (labelled / "coco" / split / entry["file_name"]).read_bytes() == image.path.read_bytes()
        boxes = np.reshape([a["bbox"] for a in plain.imgToAnns[entry["id"]] if not a["iscrowd"]], (-1, 4))
        np.testing.assert_allclose(boxes[:, :2] + boxes[:, 2:], image.boxes.xyxy[:, 2:], atol=0.02)


def test_yolo(labelled, part):
    split, images = part
    description = yaml.safe_load((labelled / "yolo/data.yaml").read_text())
    folder = labelled / "yolo" / description[split]
    read = globox.AnnotationSet.from_yolo_v5(labelled / "yolo/labels" / split, image_folder=folder)
    assert description["names"] == ["gate", "pole"]
    assert read.nb_boxes() >= sum(len(image.boxes) for image in images.values()) / 2
    for annotation in read:
        image = images[Path(annotation.image_id).stem]
        assert [int(box.label) for box in annotation.boxes] == image.boxes.labels.tolist()
        np.testing.assert_allclose(
            np.reshape([box.ltrb for box in annotation.boxes], (-1, 4)), image.boxes.xyxy, atol=0.02
        )


def test_voc(labelled, part, tmp_path):
    split, images = part
    (tmp_path / "VOCdevkit").mkdir()
    (tmp_path / "VOCdevkit/VOC2007").symlink_to(labelled / "voc")
    read = VOCDetection(tmp_path, "2007", split)
    assert len(read) == len(images)
    for picture, target in read:
        image, objects = images[Path(target["annotation"]["filename"]).stem], target["annotation"]["object"]
        assert picture.size == image.size
        assert [entry["difficult"] for entry in objects] == ["0"] * len(image.boxes) + ["1"] * len(image.ignored)
        corners = np.array([[entry["bndbox"][k] for k in ("xmin", "ymin", "xmax", "ymax")] for entry in objects], int)
        np.testing.assert_allclose(corners.reshape(-1, 4) - (1, 1, 0, 0), image.regions.xyxy, atol=1)


def test_an_update_removes_its_own_stale_files_and_no_others(survey, survey_settings, penet, tmp_path):
    images = shutil.copytree(survey / "images", tmp_path / "images")
    out = penet("labels", *survey_settings(images=images), out=images / "labels")  # its links are no photos
    (out / "yolo/notes.txt").write_text("mine")
    penet("labels", *survey_settings(images=images), "formats=VOC", out=out)
    assert [path.name for path in (out / "yolo").rglob("*")] == ["notes.txt"]
    assert not (out / "coco").exists()
    assert len(list((out / "voc/JPEGImages").iterdir())) == len(list(images.glob("*.JPG"))) == 30


@pytest.mark.parametrize("epsg", [None, 32634])
def test_orthophoto_tiles(survey, survey_settings, penet, load, tmp_path, epsg):
    """Each pole's foot is painted red, and must lie in its box. The far end has no data."""
    marks = {f["properties"]["id"]: f["geometry"]["coordinates"] for f in load(survey / "objects.geojson")["features"]}
    to_map = Transformer.from_crs(2180, epsg or 2180, always_xy=True).transform
    west, north = to_map(491_990, 321_030)
    transform, pixels = rasterio.Affine(0.1, 0, west, 0, -0.1, north), np.full((3, 600, 1400), 90, np.uint8)
    for place in (place for place in marks.values() if len(place) == 2):
        row, column = rasterio.transform.rowcol(transform, *to_map(*place))
        pixels[0, row - 4 : row + 5, column - 4 : column + 5] = 250
    pixels[..., 1000:] = 0
    options = {"crs": epsg and f"EPSG:{epsg}", "transform": transform, "nodata": 0}
    with rasterio.open(tmp_path / "o.tif", "w", "GTiff", 1400, 600, 3, dtype="uint8", **options) as raster:
        raster.write(pixels)
    out = penet("labels", *survey_settings(orthophoto=tmp_path / "o.tif"), "tile=256", out=tmp_path / "out")
    tiles = coco.read(out / "orthophoto/annotations.json")
    assert {id_ for image in tiles.images for id_ in image.boxed_objects} == {1, 2, 3, 4, 5}
    for image in tiles.images:
        for id_, xyxy, (in_frame, _) in zip(image.boxed_objects, image.boxes.xyxy, image.shares, strict=False):
            if len(marks[id_]) == 2 and in_frame == 1:
                assert np.asarray(Image.open(image.path).crop(xyxy.tolist()))[..., 0].max() > 200
                assert 25 < xyxy[3] - xyxy[1] < 45
    assert all(path.is_file() for path in (out / "orthophoto/voc/JPEGImages").iterdir())


def test_an_orthophoto_of_another_place_is_refused(refused, survey_settings, tmp_path):
    Image.new("RGB", (99, 99)).save(tmp_path / "o.png")
    assert "world file" in refused("labels", *survey_settings(orthophoto=tmp_path / "o.png"))
    (tmp_path / "o.pgw").write_text("0.1\n0\n0\n-0.1\n5000\n6000\n")
    assert "shows none of the objects" in refused("labels", *survey_settings(orthophoto=tmp_path / "o.png"))
