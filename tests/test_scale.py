"""Finding a photo's scale, and fusing looks at several zooms."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from penet import Boxes, Detector, Recipe
from penet.core.boxes import iou
from penet.core.images import read_image
from penet.datasets.visdrone import VisDrone
from penet.detection.fusion import fuse_pyramid
from penet.detection.search import Search
from penet.detection.spec import Spec
from penet.formats import coco

EVERYWHERE = np.array([[-1e4, -1e4, 1e4, 1e4]])


@pytest.fixture(scope="module")
def val(squares):
    return VisDrone(root=squares).load("val")


@pytest.fixture(scope="module")
def spec(val):
    return Spec.fit("fpen", Recipe.preset(zoom=1), val)


def square(side, score=0.6):
    return Boxes(np.array([[0, 0, side, side]], float), np.array([0]), np.array([score]))


@given(st.floats(4, 2000))
def test_an_object_that_every_look_finds_keeps_its_score(side):
    fused = fuse_pyramid([square(side)] * 3, [EVERYWHERE] * 3, 64)
    np.testing.assert_allclose(fused.xyxy, square(side).xyxy)
    assert fused.scores == pytest.approx([0.6], abs=0.015)


@pytest.mark.parametrize(("side", "level"), [(20, 0), (300, 2)])
def test_the_look_that_suits_an_object_decides_unless_it_was_elsewhere(side, level):
    looks = [square(side) if n == level else Boxes.empty() for n in range(3)]
    assert fuse_pyramid(looks, [EVERYWHERE] * 3, 64).scores == pytest.approx([0.6], abs=0.01)
    assert not len(fuse_pyramid(looks[::-1], [EVERYWHERE] * 3, 64))
    seen = [EVERYWHERE if n == 2 - level else np.zeros((0, 4)) for n in range(3)]
    assert fuse_pyramid(looks[::-1], seen, 64).scores == pytest.approx([0.6])


@given(st.floats(0.3, 12), st.booleans())
def test_the_search_ends_near_the_trained_size(spec, factor, is_resized):
    def look(closer):
        return square(spec.usual.sizes[0] * factor, 0.35 + 0.4 / (1 + np.log2(factor * closer) ** 2))

    closer, _ = Search(spec, 0.3).of_photo(look, (round(390 * factor), 99) if is_resized else (390, 250))
    assert abs(np.log2(closer * factor)) < 0.4


def test_a_photo_with_usual_objects_or_none_is_looked_at_once(spec):
    for boxes in (square(spec.usual.sizes[0]), Boxes.empty()):
        asked = []
        assert Search(spec, 0.3).of_photo(lambda c, b=boxes, asked=asked: asked.append(c) or b, (390, 250))[0] == 1
        assert asked == [1]


def asking(search, size, boxes_at):
    asked = []
    return search.of_photo(lambda closer: asked.append(closer) or boxes_at(closer), size)[0], asked


def test_an_oversized_photo_is_not_seen_in_full_once_the_reduced_look_convinces(spec):
    crowd = Boxes.concatenate([square(4 * spec.usual.sizes[0])] * 12)
    assert asking(Search(spec, 0.3), (4 * 390, 1000), lambda _: crowd) == (0.25, [0.25])
    assert asking(Search(spec, 0.3), (4 * 390, 1000), lambda _: crowd[:3]) == (0.25, [0.25, 1])


def test_a_fine_tuned_network_sees_each_sets_photos_at_that_sets_zoom(spec, val):
    large = [replace(image, size=(3900, 2500), boxes=image.boxes.scaled(np.full(2, 10))) for image in val.images]
    tuned = Spec.fit("fpen", Recipe.preset(zoom=0.125), replace(val, images=tuple(large))).after(spec)
    assert Spec.from_plain(json.loads(json.dumps(tuned.to_plain()))) == tuned
    assert asking(Search(tuned, 0.3), (390, 250), lambda _: Boxes.empty()) == (8, [8])
    assert asking(Search(tuned, 0.3), (3900, 2500), lambda _: Boxes.empty()) == (1, [1])


def recall(found, truth):
    return (iou(truth[:, None], found.xyxy[None, : len(truth)]).max(1, initial=0) > 0.6).mean()


def test_a_folder_of_mixed_scales_needs_no_setting(penet, trained, val, capsys, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    factors, photo = (0.4, 1, 5), val.images[0]
    for factor in factors:
        cv2.imwrite(folder / f"{factor}.png", cv2.resize(cv2.imread(photo.path), None, fx=factor, fy=factor))
    out = penet("predict", f"source={folder}", f"fpen={trained['fpen'] / 'best.ckpt'}", out=tmp_path / "out")
    for factor, image in zip(factors, coco.read(out / "detections.json").images, strict=True):
        assert recall(image.boxes, factor * photo.boxes.xyxy) == 1
    assert "for 2 of 3 images" in capsys.readouterr().out


@pytest.mark.parametrize("stores_sizes", [True, False])
def test_a_lower_flight_is_known_by_its_objects(trained, val, stores_sizes):
    detector, photo = Detector.load(trained["fpen"] / "best.ckpt"), val.images[0]
    if not stores_sizes:
        detector._search = Search(replace(detector.fpen.spec, usual=None), detector.threshold)
    corner = photo.boxes.xyxy[:, :2].min(0).astype(int) - 5
    pixels = cv2.resize(read_image(photo.path)[corner[1] :, corner[0] :][:83, :130], None, fx=3, fy=3)
    boxes, closer = detector.detect(pixels)
    assert closer < 0.6
    assert recall(boxes, 3 * photo.boxes.shifted(-corner).xyxy) == 1


def test_a_map_has_one_scale(penet, trained, val, load, tmp_path):
    pixels = cv2.resize(read_image(val.images[0].path), None, fx=4, fy=4)
    place = {"crs": "EPSG:2180", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 300_000)}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 1560, 1000, 3, dtype="uint8", **place) as raster:
        raster.write(np.moveaxis(pixels, -1, 0))
    out = penet("predict", f"source={tmp_path / 'map.tif'}", f"fpen={trained['fpen']}/best.ckpt", out=tmp_path / "out")
    assert load(out / "detections.json")["images"][0]["closer"] == pytest.approx(0.25, abs=0.11)
    assert recall(coco.read(out / "detections.json").images[0].boxes, 4 * val.images[0].boxes.xyxy) == 1
