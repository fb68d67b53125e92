"""Thresholds by class, the counts that follow from them, and the record of what made a result."""

import csv
import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pydantic import create_model

import penet as package
from penet import Boxes, Detector, UserError
from penet.core.images import read_image
from penet.core.provenance import provenance
from penet.core.settings import as_text, listed
from penet.datasets import LabelledImage, LabelSet, Taxonomy
from penet.datasets.visdrone import VisDrone
from penet.detection.thresholds import is_sure, least_scores, of_classes
from penet.evaluation.counts import Tally
from penet.formats import coco
from penet.formats.gis import write_layer
from penet.models import FPEN

CLASSES = Taxonomy.flat(["car", "van", "bus"])
OTHERWISE = np.full(3, 0.3)


def places(numbers):
    return np.asarray(numbers, float)[:, None] * [20, 0, 20, 0] + [0, 0, 10, 10]


def one_image(boxes, **more):
    return LabelSet(CLASSES, (LabelledImage(1, "a.jpg", Path("a.jpg"), (100_000, 10), boxes, **more),))


def scene(seed, objects=(600, 200)):
    """A detector that is surer of cars than of vans, gives each object both classes, and has false alarms."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1], objects)
    count = len(labels)
    right = rng.normal(np.take([0.55, 0.3], labels), 0.1)
    wrong = rng.normal(np.take([0.15, 0.35], labels), 0.08)
    alarms = rng.integers(2, size=count)
    scores = np.concatenate([right, wrong, rng.normal(np.take([0.3, 0.12], alarms), 0.08)]).clip(0.05, 1)
    xyxy = places([*range(count), *range(count), *range(count, 2 * count)])
    found = Boxes(xyxy, np.concatenate([labels, 1 - labels, alarms]), scores)
    return one_image(Boxes(places(range(count)), labels)), {1: found}


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_count_other_images_right_though_classes_compete(seed):
    thresholds = Tally(*scene(seed, (3000, 1000))).thresholds(OTHERWISE)
    assert thresholds["car"] > thresholds["van"] + 0.1
    least = least_scores(CLASSES.names, thresholds, 0.3)
    for other, tolerance in ((seed, 0.01), (seed + 10, 0.1)):
        counted = Tally(*scene(other, (3000, 1000))).counted(least)
        np.testing.assert_allclose(counted[0], [3000, 1000, 0], rtol=tolerance)


def test_easy_images_give_the_middle_of_the_gap_even_with_a_miss():
    scores = np.array([0.7] * 99 + [0.1] * 21)
    found = Boxes(places(range(120)), np.zeros(120, int), scores)
    assert Tally(one_image(Boxes.of(places(range(100)))), {1: found}).thresholds(OTHERWISE) == {"car": 0.4}


def test_a_rare_class_and_one_that_is_never_found_get_no_threshold():
    true = Boxes(places(range(25)), np.repeat([0, 1], [5, 20]))
    found = Boxes(places([*range(5), *range(100, 130)]), np.repeat([0, 1], [5, 30]), np.full(35, 0.5))
    assert Tally(one_image(true), {1: found}).thresholds(OTHERWISE) == {}


def test_detections_in_a_crowd_are_not_counted():
    truth = one_image(Boxes.of(places([0, 1])), ignored=Boxes.of(np.array([[15.0, 0, 100, 10]])))
    found = Boxes(places([0, 1, 2, 3, 9]), np.array([0, 0, 0, 1, 0]), np.full(5, 0.9))
    tally = Tally(truth, {1: found})
    figures = tally.score(tally.counted(OTHERWISE), OTHERWISE)
    assert [figures[key] for key in ("labelled", "counted", "bias", "error")] == [2, 4, 100, 2]
    assert {name: own["bias"] for name, own in figures["classes"].items()} == {"car": 50, "van": None}


@given(st.integers(0, 999), st.lists(st.booleans(), min_size=3, max_size=3))
def test_leaving_classes_out_changes_no_other_count(seed, wanted):
    rng = np.random.default_rng(seed)
    boxes = Boxes(places(rng.uniform(0, 1, 30)), rng.integers(3, size=30), rng.random(30))
    least = rng.random(3)
    kept = of_classes(boxes, np.array(wanted), least)
    sure = boxes[is_sure(boxes, least)]
    assert kept.scores[is_sure(kept, least)].tolist() == sure.scores[np.take(wanted, sure.labels)].tolist()


@given(st.lists(st.text('ab ,":é', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_list_survives_the_command_line(items):
    assert listed(as_text(items)) == items


@pytest.fixture(scope="module")
def fpen(trained):
    return trained["fpen"] / "best.ckpt"


@pytest.fixture(scope="module")
def val(squares):
    return VisDrone(root=squares).load("val")


@pytest.fixture(scope="module")
def found(penet, fpen, val, tmp_path_factory):
    return penet("predict", f"source={val.images[0].path.parent}", f"fpen={fpen}", out=tmp_path_factory.mktemp("found"))


def test_thresholds_travel_with_the_weights(penet, fpen, found, load, tmp_path):
    chosen = load(fpen.with_name("metrics.json"))["thresholds"]
    module = FPEN.load_from_checkpoint(fpen)
    file = penet("export", f"fpen={fpen}", out=tmp_path) / "detector.penet"
    assert module.thresholds == chosen != {}
    detectors = Detector.load(file), Detector.load(fpen, runtime="torch"), Detector.from_modules(module)
    for holder in (*detectors, coco.read(found / "detections.json")):
        assert chosen.items() <= holder.thresholds.items()
        assert holder.thresholds["bus"] == holder.threshold


def test_predict_and_evaluate_agree_on_the_counts(penet, found, val, squares, load, capsys, tmp_path):
    cars = [int((image.boxes.labels == val.taxonomy.names.index("car")).sum()) for image in val.images]
    counted = [(row["image"], int(row["total"]), int(row["car"])) for row in rows(found / "counts.csv")]
    assert counted == [(image.name, 4, count) for image, count in zip(val.images, cars, strict=True)]
    assert {row["class"]: int(row["count"]) for row in rows(found / "totals.csv")}["car"] == sum(cars)
    words = "evaluate", f"data.root={squares}", f"predictions={found}"
    counts = load(penet(*words, out=tmp_path) / "metrics.json")["counts"]
    assert [counts[key] for key in ("thresholds_from", "counted", "bias", "error")] == ["detector", 20, 0, 0]
    assert "These images chose them" in capsys.readouterr().out
    counts = load(penet(*words, "show_score=CAR:1", out=tmp_path) / "metrics.json")["counts"]["classes"]
    assert (counts["car"]["bias"], counts["car"]["error"], counts["pedestrian"]["bias"]) == (-100, np.mean(cars), 0)
    assert sum(int(row["error"]) for row in rows(tmp_path / "counts.csv")) == -sum(cars)


def test_python_runs_take_lists_and_other_classes_need_no_new_detection(fpen, found, val, capsys, tmp_path):
    common = {"source": val.images[0].path.parent, "fpen": fpen, "out": tmp_path}
    package.run("predict", **common, formats=[], show_score={"car": 1})
    assert {row["car"] for row in rows(tmp_path / "counts.csv")} == {"0"}
    package.run("predict", **common, formats=["csv", "yolo"], classes=("Car",))
    assert "5 parts of them are from the earlier run" in capsys.readouterr().out
    expected = [{"image": row["image"], "total": row["car"], "car": row["car"]} for row in rows(found / "counts.csv")]
    assert rows(tmp_path / "counts.csv") == expected
    assert {row["class"] for row in rows(tmp_path / "detections.csv")} == {"car"}
    assert coco.read(tmp_path / "detections.json").taxonomy.names == ("car",)
    assert (tmp_path / "yolo/classes.txt").exists()
    with pytest.raises(UserError, match=r'Did you mean formats\? penet\.run\("predict", "--help"\)'):
        package.run("predict", **common, format="csv")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("classes=car,tree", "classes names tree, but the classes are pedestrian"),
        ("show_score=tree:0.2", "show_score names tree"),
        ("show_score=car:high", "as in 'car:0.4,bus:0.2'"),
        ("show_score=40", "from 0 to 1"),
        ("zones=nowhere.gpkg", "zones=nowhere.gpkg does not exist"),
        ("zones=.", "is no map, so it has no zones"),
    ],
)
def test_mistakes_in_counting_are_named(refused, fpen, val, word, message):
    assert message in refused("predict", f"source={val.images[0].path}", f"fpen={fpen}", word)


def test_results_say_what_made_them_and_name_no_folder(penet, fpen, found, squares, load, tmp_path):
    record = load(found / "provenance.json")
    assert record == load(found / "detections.json")["penet"]["provenance"]
    assert (record["command"], record["settings"]["source"]) == ("predict", "images")
    assert record["checkpoints"]["fpen"]["name"] == "best.ckpt"
    out = penet("evaluate", f"data.root={squares}", f"predictions={found}", out=tmp_path)
    scored = load(out / "metrics.json")["provenance"]
    assert (scored["detections"], scored["checkpoints"]) == (record, record["checkpoints"])
    assert squares.parent.name not in json.dumps(scored)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("visdrone:/home/ann/sets/vd,coco:~/work/labels", "visdrone:vd,coco:labels"),
        ("[/home/ann/a.laz, /home/ann/flights/*.laz]", "[a.laz,*.laz]"),
        ("data.root=/home/ann/a=b/vd", "data.root=vd"),
        ("car/van, 1/2 of the site", "car/van, 1/2 of the site"),
    ],
)
def test_paths_inside_a_setting_are_cut_too(text, kept):
    settings = create_model("Settings", sets=str, url=str)(sets=text, url="https://ann:secret@example.org")
    assert provenance("evaluate", settings)["settings"] == {"sets": kept}


def test_a_map_is_counted_by_zone_handed_over_and_scored_against_a_layer(penet, fpen, val, load, tmp_path):
    pixels = np.hstack([read_image(image.path) for image in val.images[:3]])
    place = {"crs": "EPSG:2180", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 300_000)}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 1170, 250, 3, dtype="uint8", **place) as raster:
        raster.write(np.moveaxis(pixels, -1, 0))

    def layer(name, xyxy, fields):
        shapes = shapely.box(*(np.multiply(xyxy, [0.1, -0.1] * 2) + [500_000, 300_000] * 2).T)
        write_layer(tmp_path / name, shapes, "Polygon", fields, "EPSG:2180")
        return tmp_path / name

    zones = layer("zones.gpkg", [[0, 0, 780, 250], [2000, 0, 2100, 250]], {"name": ["=west", "far"]})
    words = f"source={tmp_path / 'map.tif'}", f"fpen={fpen}", f"zones={zones}", "formats=auto,csv"
    out = penet("predict", *words, out=tmp_path / "out")
    counted = [(row["zone"], row["mapped_share"], row["total"]) for row in rows(out / "zones.csv")]
    assert counted == [("'=west", "1.0", "8"), ("far", "0.0", "0"), ("(no zone)", "", "4")]
    assert sorted(row["zone"] for row in rows(out / "detections.csv")) == [""] * 4 + ["'=west"] * 8
    for suffix in ("gpkg", "kml", "shp"):
        assert pyogrio.read_info(out / f"detections.{suffix}", force_feature_count=True)["features"] == 12
    assert "best.ckpt" in (out / "report.html").read_text(encoding="utf-8")
    assert "best.ckpt" in pyogrio.read_info(out / "detections.gpkg")["dataset_metadata"]["fpen"]

    true = Boxes.concatenate([image.boxes.shifted((390 * x, 0)) for x, image in enumerate(val.images[:3])])
    marks = layer("marks.gpkg", true.xyxy, {"class": np.take(val.taxonomy.names, true.labels)})
    scored = penet("evaluate", f"predictions={out}", f"objects={marks}", out=tmp_path / "scored")
    metrics = load(scored / "metrics.json")
    assert (metrics["AP50"], metrics["counts"]["labelled"], metrics["counts"]["bias"]) == (100, 12, 0)
    assert not [path for path in scored.iterdir() if path.is_dir()]
