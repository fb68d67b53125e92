"""An orthomosaic and a layer as a label set, and as the truth for a map's detections."""

import csv
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet import Detector
from penet.core.boxes import Boxes, areas, centres, intersection, iou, sides
from penet.core.images import read_image, resize
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.pixels import PADDING
from penet.core.taxonomy import Taxonomy
from penet.datasets.coco import Coco
from penet.datasets.division import fingerprints
from penet.datasets.joint import join
from penet.evaluation import coco as protocol
from penet.formats import coco
from penet.formats.gis import write_layer
from penet.geo.layers import read_layers
from penet.inference.sources import mosaic
from penet.survey.orthomosaic.area import surroundings
from penet.survey.orthomosaic.division import divide
from penet.survey.orthomosaic.windows import are_whole, lay_out

UTM = "EPSG:32633"
PLACE = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000)
SIZE = (900, 600)
# Red squares of 2 m in rows. Only those in the west are marked.
CORNERS = np.array(list(product(range(40, 860, 60), range(40, 560, 60))), float)
ALL = np.hstack([CORNERS, CORNERS + 20])
MARKED = ALL[ALL[:, 0] < 500]


def drawn(xyxy=ALL):
    pixels = np.random.default_rng(0).integers(70, 110, (*SIZE[::-1], 3), np.uint8)
    for x1, y1, x2, y2 in xyxy.astype(int):
        pixels[y1:y2, x1:x2] = (230, 30, 30)
    return pixels


def write_map(path, pixels, crs=UTM, transform=PLACE, **more):
    height, width, bands = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, bands, crs, transform, pixels.dtype, **more) as raster:
        raster.write(np.moveaxis(pixels, -1, 0))
    return path


def write_marks(path, shapes, crs=UTM, place=PLACE, own=UTM, **fields):
    """`shapes` are in the pixels of a map with this `place` in the CRS `own`."""
    shapes = shapely.transform(shapes, lambda xy: np.column_stack(place * xy.T))
    if crs != own:
        change = pyproj.Transformer.from_crs(own, crs, always_xy=True)
        shapes = shapely.transform(shapes, change.transform, interleaved=False)
    write_layer(path, shapes, "Unknown", {"class": ["car"] * len(shapes)} | fields, crs)
    return path


def whole_boxes(out):
    """By mark: its largest box, in the map's pixels."""
    found = [
        (mark, box)
        for image in coco.read(out / "annotations.json").images
        for mark, box in zip(image.boxed_objects, image.boxes.shifted(image.window[:2]).xyxy, strict=True)
    ]
    largest = dict(sorted(found, key=lambda pair: areas(pair[1])))
    return np.array([largest[mark] for mark in sorted(largest)])


def red(pixels):
    return (pixels[..., 0] > 180) & (pixels[..., 1] < 80)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_map(folder / "map.tif", drawn())
    write_marks(folder / "cars.geojson", shapely.box(*MARKED.T), "EPSG:4326")
    return folder


@pytest.fixture(scope="module")
def tiled(penet, site):
    return penet("labels", f"orthophoto={site}/map.tif", f"objects={site}/cars.geojson", "tile=160", out=site / "set")


@pytest.fixture
def label(penet, site, tmp_path):
    def run(objects, *words, orthophoto=site / "map.tif"):
        return penet("labels", f"orthophoto={orthophoto}", f"objects={objects}", *words, out=tmp_path / "out")

    return run


def test_every_mark_is_whole_in_a_tile_and_nothing_unmarked_is_background(tiled):
    assert whole_boxes(tiled) == pytest.approx(MARKED, abs=0.05)
    labels = coco.read(tiled / "annotations.json")
    for image in labels.images:
        unexplained = red(read_image(image.path))
        assert max(image.size) <= 160
        for x1, y1, x2, y2 in image.regions.xyxy.round().astype(int):
            assert unexplained[y1:y2, x1:x2].mean() > 0.5 or min(x2 - x1, y2 - y1) < 3
            unexplained[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
        assert not unexplained.any()
    assert len(read_layers(tiled / "tiles.gpkg")[0].shapes) == len(labels.images)
    assert read_layers(tiled / "area.gpkg")[0].column("split") == ["train", "val", "test"]
    assert (tiled / "report.html").is_file()
    assert len(list((tiled / "yolo/labels").rglob("*.txt"))) == len(labels.images)


@pytest.mark.parametrize("val_share", [None, 0.3])
def test_the_parts_share_no_pixel_and_keep_the_resolution(tiled, val_share):
    train, val = (Coco(root=tiled, val_share=val_share).load(split) for split in ("train", "val"))
    assert not any(intersection(a.window, b.window) for a, b in product(train.images, val.images))
    assert train.resolution == val.resolution == pytest.approx(0.1, rel=1e-3)
    assert Coco(root=tiled / "coco").load("train").resolution == train.resolution
    others = [replace(val, resolution=0.3), replace(train, resolution=None)]
    assert join([*others, train]).resolution == train.resolution


@given(
    st.lists(st.tuples(*[st.integers(0, 900)] * 2, *[st.integers(3, 99)] * 2), min_size=1, max_size=60),
    st.sampled_from([64, 200, 1024]),
    st.booleans(),
)
def test_any_marks_get_tiles_that_hold_them_whole_and_keep_the_parts_apart(rows, side, everywhere):
    xyxy = np.array([(x, y, x + w, y + h) for x, y, w, h in rows], float)
    whole = shapely.box(0, 0, 1000, 1000)
    area = whole if everywhere else shapely.intersection(surroundings(xyxy), whole)
    assert shapely.covers(area.buffer(1e-6), shapely.box(*xyxy.T)).all()
    division = divide(xyxy, np.zeros(len(xyxy), int), (1000, 1000), 0.2, 0.1)
    windows, parts = lay_out(xyxy, division, area, side)
    assert not intersection(windows[:, None], windows)[parts[:, None] != parts].any()
    assert sides(windows).max() <= max(side, 99 + side // 4)
    assert 0 in division.parts
    clash = (intersection(xyxy[:, None], xyxy) * (division.parts[:, None] != division.parts)).any(1)
    for part in range(3):
        assert are_whole(xyxy[(division.parts == part) & ~clash], windows[parts == part]).all()


def test_the_split_keeps_a_rare_class_in_train():
    for end in (ALL[:, 0] > 800, ALL[:, 0] < 50):
        division = divide(ALL, end.astype(int), SIZE, 0.2, 0.1)
        assert 0 in division.parts[end]
        assert np.bincount(division.parts) / len(ALL) == pytest.approx([0.7, 0.2, 0.1], abs=0.05)


def test_the_surroundings_follow_patches_and_bends():
    x, y = CORNERS.T
    marked = (x < 200) | ((y < 200) & (x < 500)) | ((x > 700) & (y > 400))
    shown = shapely.area(shapely.intersection(surroundings(ALL[marked]), shapely.box(*ALL.T))) / areas(ALL)
    assert shown[marked].min() == pytest.approx(1)
    assert (shown[~marked] > 0).sum() <= 1  # in the bend


@pytest.mark.parametrize("crs", [UTM, "EPSG:3857", "EPSG:4326", "+proj=utm +zone=33 +datum=WGS84 +units=ft"])
def test_points_take_metres_on_a_map_in_any_crs(label, tmp_path, crs):
    change = pyproj.Transformer.from_crs(UTM, crs, always_xy=True).transform
    origin, across, down = (np.array(change(*PLACE * corner)) for corner in ((0, 0), (1, 0), (0, 1)))
    transform = rasterio.Affine(*np.column_stack([across - origin, down - origin, origin]).ravel())
    orthophoto = write_map(tmp_path / "map.tif", drawn(), crs, transform)
    fields = {"class": ["car", "Bus", "car", "car"], "size": ["", "", "3,5", "0"]}
    objects = write_marks(tmp_path / "points.gpkg", shapely.points(centres(ALL[:4])), **fields)
    out = label(objects, "size=2,bus:5", "formats=null", orthophoto=orthophoto)
    assert sides(whole_boxes(out)) == pytest.approx(np.repeat([[20], [50], [35], [20]], 2, 1), abs=0.1)
    assert centres(whole_boxes(out)) == pytest.approx(centres(ALL[:4]), abs=0.1)
    assert coco.read(out / "annotations.json").resolution == pytest.approx(0.1, rel=1e-3)


def test_a_turned_map_with_its_own_coordinates_in_geojson(label, tmp_path):
    turned = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 300_000) * rasterio.Affine.rotation(30)
    objects = write_marks(tmp_path / "own.geojson", shapely.box(*MARKED.T), None, turned, None)
    out = label(objects, "formats=null", orthophoto=write_map(tmp_path / "map.tif", drawn(), "EPSG:2180", turned))
    assert whole_boxes(out) == pytest.approx(MARKED, abs=0.05)


def test_a_footprint_from_locate_gives_a_point_its_box(label, tmp_path):
    fields = {"footprint_length": [6.0, 6], "footprint_width": [2.0, 2], "footprint_heading": [0.0, 90]}
    out = label(write_marks(tmp_path / "points.gpkg", shapely.points([[100, 100], [300, 100]]), **fields))
    assert sides(whole_boxes(out)) == pytest.approx(np.array([[20, 60], [60, 20]]), abs=0.1)


def test_a_rough_change_of_datum_is_made_and_mentioned(label, capsys, tmp_path):
    feet = rasterio.Affine(0.3, 0, 990_000, 0, -0.3, 200_000)
    objects = write_marks(tmp_path / "a.geojson", shapely.box(*MARKED.T), "EPSG:4326", feet, "EPSG:2263")
    out = label(objects, orthophoto=write_map(tmp_path / "map.tif", drawn(), "EPSG:2263", feet))
    assert whole_boxes(out) == pytest.approx(MARKED, abs=0.1)
    assert "Between their datums" in capsys.readouterr().out


def test_an_area_is_taught_and_the_rest_is_painted_out(label, site, tmp_path):
    triangle = shapely.Polygon([(0, 0), (480, 0), (0, 600)])
    out = label(site / "cars.geojson", f"area={write_marks(tmp_path / 'area.gpkg', [triangle])}")
    inside = shapely.intersects_xy(triangle, *centres(MARKED).T)
    assert whole_boxes(out) == pytest.approx(MARKED[inside], abs=0.05)
    rows = list(csv.DictReader((out / "objects.csv").read_text().splitlines()))
    assert [row["reason"] for row in rows] == ["" if own else "outside the area" for own in inside]
    for image in coco.read(out / "annotations.json").images:
        y, x = np.indices(image.size[::-1]) + image.window[1::-1, None, None]
        far = ~shapely.intersects_xy(triangle.buffer(35), x, y)
        assert (np.abs(read_image(image.path)[far].astype(int) - PADDING) < 4).all()


@pytest.mark.parametrize("kind", ["alpha", "nodata", "nan", "white"])
def test_no_data_gives_no_tiles_and_no_labels(label, site, tmp_path, kind):
    pixels = drawn().astype(np.float32) / 255 if kind == "nan" else drawn()
    more = {"alpha": {"photometric": "RGB", "alpha": "YES"}, "nodata": {"nodata": 0}}.get(kind, {})
    pixels = np.dstack([pixels, np.full(SIZE[::-1], 255, np.uint8)]) if kind == "alpha" else pixels
    pixels[:, 320:] = {"nan": np.nan, "white": 255}.get(kind, 0)
    orthophoto = write_map(tmp_path / "map.tif", pixels, **more)
    out = label(site / "cars.geojson", "area=all", "tile=128", orthophoto=orthophoto)
    assert whole_boxes(out) == pytest.approx(MARKED[MARKED[:, 0] < 320], abs=0.05)
    assert max(image.corner[0] for image in coco.read(out / "annotations.json").images) < 320
    assert "on no data" in (out / "objects.csv").read_text()


def test_the_white_margin_of_a_real_orthophoto_is_no_data(label, real_data, tmp_path):
    (tmp_path / "marks.csv").write_text(
        "class,x,y\nsignal,263397.75,151066.8\nsignal,263422,151068.8\nx,263410,151050\n"
    )
    out = label(tmp_path / "marks.csv", "size=1", orthophoto=real_data / "orthophoto/railway-1-1.tif")
    assert sides(whole_boxes(out)) == pytest.approx(np.full((2, 2), 64.08), abs=0.02)
    assert "on no data" in (out / "objects.csv").read_text()


def test_bad_input_is_refused_by_its_cause(refused, site, tmp_path):
    Image.fromarray(drawn()).save(tmp_path / "photo.png")
    cars = f"objects={site}/cars.geojson"
    points = f"objects={write_marks(tmp_path / 'points.gpkg', shapely.points([[50, 50]]), kind=['tall'])}"
    far = write_marks(tmp_path / "far.gpkg", shapely.box(*(ALL + 5000).T))
    for words, cause in [
        ([points], "a point with no size"),
        ([points, "size_field=kind"], "'tall' in the field 'kind' is not a number"),
        ([points, "size=2", "size_field=crown"], "has no field 'crown'"),
        ([points, "size=tree:4"], "size= names tree"),
        ([points, "size=0.01"], "1 under 2 pixels"),
        ([f"objects={far}"], "126 off the map"),
        ([f"objects={write_marks(tmp_path / 'huge.gpkg', [shapely.box(0, 0, 7000, 9)])}"], "belongs in area="),
        ([cars, f"area={far}"], "is not on the map"),
        ([cars, f"area={tmp_path}/points.gpkg"], "holds no polygons"),
        ([cars, f"orthophoto={tmp_path}/photo.png"], "is no map"),
        ([cars, f"orthophoto={write_map(tmp_path / 'local.tif', drawn(), None)}"], "the map names no CRS"),
        ([cars, "cloud=cloud.laz"], "cameras must be given"),
    ]:
        assert cause in refused("labels", f"orthophoto={site}/map.tif", *words)


@pytest.fixture
def score(penet, site, tmp_path):
    def run(boxes, *words, held_out=()):
        image = LabelledImage(1, "map.tif", site / "map.tif", SIZE, boxes)
        found = LabelSet(Taxonomy.flat(["Car"]), (image,), threshold=0.3, held_out=held_out)
        (tmp_path / "detections.json").write_text(json.dumps(coco.to_file(found, site, tmp_path)))
        words = f"predictions={tmp_path}", f"objects={site}/cars.geojson", "tile=160", *words
        return json.loads((penet("evaluate", *words, out=tmp_path / "scores") / "metrics.json").read_text())

    return run


def test_a_layer_scores_the_detections_in_its_area(score):
    every = Boxes(ALL, np.zeros(len(ALL), int), np.linspace(0.5, 0.9, len(ALL)))
    assert score(every)["AP"] == pytest.approx(100)
    assert score(every, "area=all")["AP"] == pytest.approx(100 * len(MARKED) / len(ALL), abs=0.1)


def test_pieces_score_as_the_whole_map_does(score):
    rng = np.random.default_rng(0)
    xyxy = (np.repeat(ALL, 2, 0) + rng.normal(0, 2.5, (2 * len(ALL), 4))).round(1)
    found = Boxes(xyxy, np.zeros(len(xyxy), int), rng.random(len(xyxy)).round(5))
    whole = LabelSet(Taxonomy.flat(["car"]), (LabelledImage(1, "", None, SIZE, Boxes.of(MARKED)),))
    assert score(found, "area=all")["AP"] == pytest.approx(protocol.score(whole, {1: found})["AP"], abs=0.05)


def test_a_detector_is_scored_on_the_marks_that_it_was_not_trained_on(score, tiled):
    val = Coco(root=tiled).load("val")
    held = MARKED[[mark - 1 for mark, split in val.splits.items() if split == "val"]]
    found = Boxes(held, np.zeros(len(held), int), np.ones(len(held)))
    metrics = score(found, held_out=fingerprints(val.images))
    assert (metrics["split"], metrics["AP"]) == ("val", pytest.approx(100))
    assert score(found)["AP"] < 30


@pytest.fixture(scope="module")
def learnt(penet, tiled, tiny):
    words = ["data=coco", f"data.root={tiled}", *tiny, "recipe.learning_rate=0.01", "steps=120", "devices=1"]
    words += ["logger.mode=disabled"]
    return penet("train", "fpen", *words, out=tiled.parent / "fpen") / "best.ckpt"


@pytest.mark.parametrize(("zoom", "window"), [(3, 6000), (0.5, 6000), (3, 900)])
def test_prediction_matches_the_ground_resolution_of_training(penet, learnt, monkeypatch, tmp_path, zoom, window):
    monkeypatch.setattr(mosaic, "LARGEST_WINDOW", window)
    pixels = resize(drawn(), (int(SIZE[0] * zoom), int(SIZE[1] * zoom)))
    other = write_map(tmp_path / "other.tif", pixels, transform=PLACE * rasterio.Affine.scale(1 / zoom))
    out = penet("predict", f"source={other}", f"fpen={learnt}", "formats=null", out=tmp_path / "out")
    (image,) = coco.read(out / "detections.json").images
    assert json.loads((out / "detections.json").read_text())["images"][0]["closer"] == pytest.approx(
        1 / zoom, abs=0.001
    )
    assert (iou(ALL[:, None] * zoom, image.boxes[: 2 * len(ALL)].xyxy).max(1) > 0.5).mean() > 0.9
    assert mosaic.open_mosaic("", other, Detector.load(learnt, closer=1.5)).closer == 1.5
