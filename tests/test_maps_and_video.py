"""Maps and videos as other tools deliver them."""

import struct
from xml.etree import ElementTree

import cv2
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.control import GroundControlPoint

from penet import Boxes
from penet.core.images import read_image
from penet.datasets.visdrone import VisDrone
from penet.formats import coco
from penet.reports import drawing

PLACE = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 300_000)


@pytest.fixture(scope="module")
def photo(squares):
    return VisDrone(root=squares).load("val").images[0]


@pytest.fixture
def predict(penet, trained, tmp_path):
    return lambda source: penet(
        "predict", f"source={source}", f"fpen={trained['fpen'] / 'best.ckpt'}", "show_score=0.25", out=tmp_path / "out"
    )


def write_map(path, pixels, left=0, driver="GTiff", **place):
    place = place or {"transform": PLACE * rasterio.Affine.translation(left, 0)}
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", driver, *pixels.shape[1::-1], 3, dtype="uint8", crs="EPSG:2180", **place) as raster:
        raster.write(np.moveaxis(pixels, -1, 0))
    return path


def features(out):
    meta, _, shapes, _ = pyogrio.raw.read(out / "detections.gpkg")
    assert meta["crs"] == "EPSG:2180"
    return len(shapes)


@pytest.mark.parametrize("overlap", [0, 50])
def test_tiles_give_each_object_once(photo, predict, capsys, tmp_path, overlap):
    pixels, seam = read_image(photo.path), int(photo.boxes.xyxy[0, ::2].mean())
    write_map(tmp_path / "tiles/a.tif", pixels[:, : seam + overlap])
    write_map(tmp_path / "tiles/b.tif", pixels[:, max(0, seam - overlap) :], max(0, seam - overlap))
    assert features(predict(tmp_path / "tiles")) == 4
    assert "4 detections" in capsys.readouterr().out


def test_two_surveys_of_one_site_keep_their_objects(photo, predict, tmp_path):
    for name in ("may", "june"):
        write_map(tmp_path / f"maps/{name}.tif", read_image(photo.path))
    assert features(predict(tmp_path / "maps")) == 8


def test_a_vrt_stands_for_its_tiles_and_may_name_only_files(photo, predict, trained, refused, tmp_path):
    vrt = tmp_path / "map/all.vrt"
    rasterio.shutil.copy(write_map(tmp_path / "map/a.tif", read_image(photo.path)), vrt, "VRT")
    out = predict(vrt.parent)
    assert [image.name for image in coco.read(out / "detections.json").images] == ["all.vrt"]
    assert features(out) == 4
    tree = ElementTree.parse(vrt)
    tree.find("VRTRasterBand").set("subClass", "VRTRawRasterBand")
    tree.write(tmp_path / "map/raw.vrt")
    (tmp_path / "map/zip.vrt").write_text(vrt.read_text().replace(">a.tif", ">/vsizip/a.zip/a.tif"))
    for name in ("raw.vrt", "zip.vrt"):
        assert "local tiles" in refused("predict", f"source={vrt.parent / name}", f"fpen={trained['fpen']}/best.ckpt")


@pytest.mark.parametrize(("name", "driver"), [("a.png", "PNG"), ("a.img", "HFA"), ("points.tif", "GTiff")])
def test_any_raster_that_gdal_can_place_is_a_map(photo, predict, tmp_path, name, driver):
    points = [GroundControlPoint(row, column, *PLACE * (column, row)) for row, column in ((0, 0), (0, 99), (99, 0))]
    place = {"gcps": points} if "points" in name else {}
    assert features(predict(write_map(tmp_path / "map" / name, read_image(photo.path), 0, driver, **place).parent)) == 4


def write_video(path, photo, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, photo.size)
    for _ in range(frames):
        writer.write(cv2.imread(str(photo.path)))
    writer.release()
    return path


def test_video_is_known_by_its_content_and_other_files_are_counted(photo, predict, capsys, tmp_path):
    (card := tmp_path / "card").mkdir()
    write_video(card / "clip.mp4", photo, 3).rename(card / "clip.insv")
    (card / "notes.txt").write_text("windy\n" * 9999)
    assert len(coco.read(predict(card) / "detections.json").images) == 3
    assert "1 files were passed over" in capsys.readouterr().out


def test_a_trimmed_video_is_not_damaged(photo, predict, tmp_path):
    content = bytearray(write_video(tmp_path / "clip.mp4", photo, 40).read_bytes())
    for box, offset in ((b"elst", 12), (b"mvhd", 20), (b"tkhd", 24)):  # each holds the length that players show
        struct.pack_into(">I", content, content.rindex(box) + offset, 1000)
    (tmp_path / "clip.mp4").write_bytes(content)
    assert len(coco.read(predict(tmp_path / "clip.mp4") / "detections.json").images) == 10


@pytest.mark.parametrize("names", [("ł", "ś"), ("ж", "щ"), ("杆", "塔")])
def test_captions_tell_letters_of_any_script_apart(names):
    if not drawing._font_file("".join(names)):
        pytest.skip("no font here has these letters")

    def picture(label):
        return np.asarray(
            drawing.annotated(np.zeros((80, 80, 3), np.uint8), Boxes.of(np.array([[9.0, 40, 60, 60]]), label), names)
        )

    first, second = (Image.fromarray(picture(label)).convert("L").point(lambda v: v > 0) for label in (0, 1))
    assert (np.asarray(first) != np.asarray(second)).sum() > 10
