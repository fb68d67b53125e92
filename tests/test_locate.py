import csv
import json
import re
import shutil
from dataclasses import replace

import laspy
import numpy as np
import pyogrio.raw
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

from penet.cli import main
from penet.core.boxes import Boxes, bounds
from penet.formats import coco
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Shutter
from penet.survey.labelling.comparison import match
from penet.survey.locating.objects import locate
from penet.survey.locating.sightings import Sightings
from penet.survey.simulation.flight import LENS

POST = np.array([(x, y, z) for x in (-0.15, 0.15) for y in (-0.15, 0.15) for z in (0, 7)])


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@given(st.floats(0, 1), st.floats(0, 1))
def test_undistorting_undoes_the_lens(across, down):
    pixels = np.array([[across, down]]) * LENS.size
    np.testing.assert_allclose(LENS.distort(LENS.undistort(pixels)), pixels, atol=0.01)


@pytest.fixture(scope="module")
def cameras(survey):
    return [
        replace(camera, lens=camera.lens.resized((1368, 912))) for camera in read_project(survey / "params").cameras
    ]


def sightings(cameras, feet, rng, noise=2):
    found = []
    for camera in cameras:
        outlines = [camera.project(foot + POST)[0] for foot in feet]
        xyxy = np.reshape([bounds(o) for o in outlines if camera.in_frame(o).all() and rng.random() > 0.15], (-1, 4))
        xyxy = np.sort((xyxy + rng.normal(0, noise, xyxy.shape)).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        found.append(Boxes(xyxy, np.zeros(len(xyxy), int), np.full(len(xyxy), 0.8)))
    return Sightings.of(cameras, found, np.zeros(1, int))


@pytest.mark.parametrize("step", [(2, 0, 0), (0, 2, 0), (1.4, 1.4, 0)])
def test_neighbours_two_metres_apart_stay_apart(cameras, step):
    feet = np.array([492_050, 321_000, 280.0]) + np.outer(range(3), step)
    found = [one for one in locate(sightings(cameras, feet, np.random.default_rng(0)), 3) if not one.rejected]
    assert len(found) == 3
    assert KDTree([one.foot[:2] for one in found]).query(feet[:, :2])[0].max() < 0.25
    assert [one.height for one in found] == pytest.approx([7] * 3, abs=0.6)


@pytest.mark.parametrize(("spin", "travel"), [((0.012, 0, 0.005), (0, 0, 0)), ((0, 0, 0), (0.2, -0.4, 0.1))])
def test_a_rolling_shutter_moves_no_object(cameras, spin, travel):
    shutter = Shutter(np.cross(np.eye(3), spin), np.array(travel, float), np.array([0.0, 1]))
    feet = np.array([492_050, 321_000, 280.0]) + np.outer(range(3), (9, 3, 0))

    def places(flight, known):
        seen = sightings(flight, feet, np.random.default_rng(0), noise=0)
        seen = Sightings.of(known, [seen.boxes[seen.photo == n] for n in range(len(known))], np.zeros(1, int))
        return np.array(sorted([*one.foot, one.height] for one in locate(seen, 3) if not one.rejected))

    rolling, still = [replace(camera, shutter=shutter) for camera in cameras], places(cameras, cameras)
    modelled, ignored = (np.abs(places(rolling, known) - still).max() for known in (rolling, cameras))
    assert modelled < 0.03
    assert ignored > 0.1


def test_what_one_or_two_of_many_photos_claim_is_not_believed(cameras):
    seen = sightings(cameras, np.array([[492_050, 321_000, 280.0]]), np.random.default_rng(0))
    for count in (0, 1, 2):
        found = [seen.boxes[(seen.photo == n) & (np.arange(len(seen)) < count)] for n in range(len(cameras))]
        assert all(one.rejected for one in locate(Sightings.of(cameras, found, np.zeros(1, int)), 3))


@pytest.fixture(scope="module")
def detections(survey, tmp_path_factory):
    """The true boxes with no ids, as a detector would give them."""
    content = json.loads((survey / "truth.json").read_text())
    kept = ("id", "image_id", "category_id", "bbox")
    content["annotations"] = [
        {k: a[k] for k in kept} | {"score": 0.9} for a in content["annotations"] if not a["iscrowd"]
    ]
    content["penet"] = {"image_folders": [str(survey / "images")]}
    (path := tmp_path_factory.mktemp("detections") / "detections.json").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("with_cloud", [False, True])
def test_each_object_is_located_once_and_compared_with_the_register(
    penet, survey, detections, load, tmp_path, with_cloud
):
    register = load(survey / "objects.geojson")
    ghost = {"type": "Point", "coordinates": [492_030, 321_015]}
    register["features"][0] = {"type": "Feature", "geometry": ghost, "properties": {"id": 99, "class": "pole"}}
    register["features"].append({"type": "Feature", "geometry": ghost, "properties": {"id": 98, "class": "<b>bench"}})
    (tmp_path / "register.geojson").write_text(json.dumps(register))
    words = (
        f"detections={detections.parent}",
        f"cameras={survey / 'params'}",
        f"objects={tmp_path / 'register.geojson'}",
    )
    out = penet("locate", *words, *[f"cloud={survey / 'cloud.laz'}"] * with_cloud, out=tmp_path / "out")
    places = np.array([*coco.read(survey / "truth.json").places.values()])
    meta, _, shapes, _ = pyogrio.raw.read(out / "objects.gpkg")
    errors = KDTree(shapely.get_coordinates(shapely.from_wkb(shapes))).query(places)[0]
    assert (meta["crs"], len(shapes)) == ("EPSG:2180", len(places))
    assert np.median(errors) < 0.25
    assert sorted(row["status"] for row in table(out / "register.csv")) == ["matched"] * (len(places) - 1) + [
        "missing",
        "new",
        "not searched for",
    ]
    assert all(6 < float(row["height"]) < 11 and abs(float(row["z"]) - 280) < 2 for row in table(out / "objects.csv"))
    assert {pyogrio.read_info(out / f"objects.{kind}")["features"] for kind in ("kml", "shp")} == {len(places)}
    assert load(out / "provenance.json")["settings"]["objects"] == "register.geojson"
    report = (out / "report.html").read_text()
    assert "<b>bench" not in report
    assert report.count("data:image/jpeg") >= len(places)


@pytest.mark.parametrize("kind", ["gpkg", "geojson", "csv"])
def test_located_objects_are_marks_for_the_next_labelling(
    penet, survey, survey_settings, detections, labelled, tmp_path, kind
):
    found = penet("locate", f"detections={detections}", f"cameras={survey / 'params'}", out=tmp_path / "map")
    out = penet("labels", *survey_settings(objects=found / f"objects.{kind}", formats=None), out=tmp_path / "labels")
    first, second = (coco.read(folder / "annotations.json") for folder in (labelled, out))
    nearest = KDTree([*first.places.values()]).query([*second.places.values()])[1]
    ids = dict(zip(second.places, np.take([*first.places], nearest).tolist(), strict=True))
    images = tuple(replace(image, objects=tuple(map(ids.get, image.objects))) for image in second.images)
    assert np.mean([one.iou for one in match(first, replace(second, images=images))]) > 0.95


def test_detections_of_another_survey_are_refused(refused, survey, detections, tmp_path):
    (tmp_path / "other.json").write_text(detections.read_text().replace("SIM_", "DJI_"))
    assert "none of the cameras' photos" in refused(
        "locate", f"detections={tmp_path / 'other.json'}", f"cameras={survey / 'params'}"
    )


def test_an_unstated_height_datum_is_found_or_given(penet, survey, detections, tmp_path, capsys):
    cloud = laspy.read(survey / "cloud.laz")
    cloud.z = cloud.z + 34
    cloud.write(tmp_path / "high.las")
    words = "locate", f"detections={detections}", f"cameras={survey / 'params'}", f"cloud={tmp_path / 'high.las'}"
    count = len(coco.read(survey / "truth.json").places)
    for name, offset in {"found": [], "given": ["height_offset=34"]}.items():
        rows = table(penet(*words, *offset, out=tmp_path / name) / "objects.csv")
        assert [float(row["z"]) for row in rows] == pytest.approx([314] * count, abs=2)
    assert "The cameras were moved" in capsys.readouterr().out


def test_without_photos_a_wrong_height_datum_shows_in_the_objects(refused, survey, detections, load, tmp_path):
    cloud = laspy.read(survey / "cloud.laz")
    cloud.z = cloud.z + 20
    cloud.write(tmp_path / "high.las")
    (tmp_path / "detections.json").write_text(json.dumps(load(detections) | {"penet": {}}))
    message = refused(
        "locate", f"detections={tmp_path}", f"cameras={survey / 'params'}", f"cloud={tmp_path / 'high.las'}"
    )
    assert float(re.search(r"(\S+) m under the ground", message)[1]) == pytest.approx(20, abs=1.5)


def test_each_class_has_its_own_threshold(penet, survey, detections, load, tmp_path):
    content = load(detections)
    content["penet"] = {"thresholds": {"gate": 0.9, "pole": 0.2}}
    content["annotations"] = [annotation | {"score": 0.5} for annotation in content["annotations"]]
    (tmp_path / "detections.json").write_text(json.dumps(content))
    out = penet("locate", f"detections={tmp_path}", f"cameras={survey / 'params'}", "formats=csv", out=tmp_path / "out")
    assert {row["class"] for row in table(out / "objects.csv")} == {"pole"}


@pytest.mark.parametrize("missing", [slice(1), slice(None, None, 4)])
def test_heights_are_checked_with_the_photos_that_there_are(survey, load, tmp_path, missing, capsys):
    cloud = laspy.read(survey / "cloud.laz")
    cloud.z += 3
    cloud.write(tmp_path / "high.las")
    images = shutil.copytree(survey / "images", tmp_path / "images")
    truth = shutil.copy(survey / "truth.json", tmp_path)
    for image in load(truth)["images"][missing]:
        (images / image["file_name"]).unlink()
    files = f"detections={truth}", f"cameras={survey / 'params'}", f"cloud={tmp_path / 'high.las'}"
    main(["locate", *files, f"out={tmp_path / 'out'}"])  # the cameras are moved if the photos also fix them in plan
    assert float(re.search(r"(\S+) m (up|higher)", "".join(capsys.readouterr()))[1]) == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("as_shown", [False, True])
def test_photos_with_a_half_turn_tag_give_the_same_places(penet, survey, detections, load, tmp_path, as_shown):
    content, images, exif = load(detections), shutil.copytree(survey / "images", tmp_path / "images"), Image.Exif()
    exif[274] = 3
    for path in images.iterdir():
        with Image.open(path) as picture:
            (picture.rotate(180) if as_shown else picture.copy()).save(path, exif=exif, quality=95)
    for box in [annotation["bbox"] for annotation in content["annotations"]] * as_shown:
        box[:2] = 480 - box[0] - box[2], 320 - box[1] - box[3]
    (tmp_path / "turned.json").write_text(json.dumps(content))
    files = f"cameras={survey / 'params'}", f"cloud={survey / 'cloud.laz'}", f"images={images}"
    rows = table(
        penet("locate", f"detections={tmp_path / 'turned.json'}", *files, out=tmp_path / "out") / "objects.csv"
    )
    places = [*coco.read(survey / "truth.json").places.values()]
    assert len(rows) == len(places)
    assert np.median(KDTree([[float(row[axis]) for axis in "xy"] for row in rows]).query(places)[0]) < 0.25


def test_no_detections_give_an_empty_map(penet, survey, detections, load, tmp_path):
    (tmp_path / "none.json").write_text(json.dumps(load(detections) | {"annotations": []}))
    files = f"cameras={survey / 'params'}", f"cloud={shutil.copy(survey / 'cloud.laz', tmp_path)}"
    out = penet("locate", f"detections={tmp_path / 'none.json'}", *files, out=tmp_path / "out")
    assert table(out / "objects.csv") == []


def test_a_few_marks_lead_to_labels_for_all(penet, tiny, load, tmp_path):
    """Mark some, train, locate the rest, and label again."""
    site = penet("simulate", "length=240", "step=12", "width=480", "seed=5", out=tmp_path / "site")
    marks, files = load(site / "objects.geojson"), (f"cameras={site / 'params'}", f"cloud={site / 'cloud.laz'}")
    (tmp_path / "few.geojson").write_text(json.dumps(marks | {"features": marks["features"][:9]}))
    labels = "labels", *files, f"images={site / 'images'}", "formats=null", "test_share=0"
    few = penet(*labels, f"objects={tmp_path / 'few.geojson'}", out=tmp_path / "few")
    recipe = *tiny, "recipe.chip=192", "recipe.zoom=0.6", "recipe.learning_rate=0.01", "steps=500", "devices=1"
    run = penet("train", "fpen", "data=coco", f"data.root={few}", *recipe, "logger.mode=disabled", out=tmp_path / "run")
    found = penet("predict", f"source={site / 'images'}", f"fpen={run / 'best.ckpt'}", out=tmp_path / "found")
    located = penet(
        "locate", f"detections={found}", *files, f"objects={tmp_path / 'few.geojson'}", out=tmp_path / "map"
    )
    again = coco.read(penet(*labels, f"objects={located / 'objects.gpkg'}", out=tmp_path / "all") / "annotations.json")
    unmarked = [*coco.read(site / "truth.json").places.values()][9:]
    assert (KDTree([*again.places.values()]).query(unmarked)[0] < 1).mean() >= 0.5
    assert sum(row["status"] == "new" for row in table(located / "register.csv")) >= len(unmarked) / 2
