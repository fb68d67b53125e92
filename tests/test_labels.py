import csv
import io
import json
import shutil

import laspy
import numpy as np
import pytest
from pycocotools.coco import COCO

from penet.core.boxes import iou
from penet.formats import coco
from penet.survey import clouds
from penet.survey.labelling import search
from penet.survey.labelling.comparison import match


def mean_ious(survey, folder):
    matches = match(coco.read(survey / "truth.json"), coco.read(folder / "annotations.json"))
    return {name: np.mean([one.iou for one in matches if one.name == name]) for name in ("gate", "pole")}


def objects_table(folder):
    return {row["id"]: row for row in csv.DictReader(io.StringIO((folder / "objects.csv").read_text()))}


def test_labels_match_the_true_boxes(survey, labelled):
    scores = mean_ious(survey, labelled)
    assert scores["gate"] > 0.95
    assert scores["pole"] > 0.93


def test_the_papers_steps_keep_the_wires_around_poles(survey, survey_settings, penet, tmp_path):
    scores = mean_ious(survey, penet("labels", *survey_settings(method="paper"), out=tmp_path))
    assert scores["gate"] > 0.85
    assert 0.2 < scores["pole"] < 0.7


def test_the_output_is_plain_coco_that_finds_its_photos(labelled):
    plain = COCO(labelled / "annotations.json")
    assert [category["name"] for category in plain.cats.values()] == ["gate", "pole"]
    assert {label["object_id"] for label in plain.anns.values()} == set(range(1, 8))
    assert all(image.path.is_file() for image in coco.read(labelled / "annotations.json").images)


def test_labels_among_trees_and_sagging_wires(penet, tmp_path):
    survey = penet("simulate", "length=150", "step=30", "width=240", "cluttered=true", "seed=1", out=tmp_path / "s")
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    made = penet("labels", *(f"{key}={survey / name}" for key, name in files.items()), out=tmp_path / "out")
    assert min(mean_ious(survey, made).values()) > 0.9
    assert any("touches vegetation" in row["reasons"] for row in objects_table(made).values())


def test_lamps_and_signal_masts_keep_their_arms(penet, tmp_path):
    words = ["length=90", "step=30", "width=240", "lamps=true", "seed=2"]
    survey = penet("simulate", *words, out=tmp_path / "s")
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    made = penet("labels", *(f"{key}={survey / name}" for key, name in files.items()), out=tmp_path / "out")
    assert mean_ious(survey, made)["pole"] > 0.88
    assert max(float(row["length"]) for row in objects_table(made).values() if row["class"] == "pole") > 6


def test_each_label_has_its_shares_and_they_follow_the_rendered_photos(survey, labelled):
    truth, made = (
        {(i.name, id_): s for i in coco.read(path).images for id_, s in zip(i.objects, i.shares, strict=True)}
        for path in (survey / "truth.json", labelled / "annotations.json")
    )
    errors = np.abs([np.subtract(made[key], truth[key]) for key in truth.keys() & made.keys()])
    assert len(errors) > 0.95 * len(truth)
    assert (errors.mean(0) < (0.03, 0.1)).all()


def test_moving_one_mark_redoes_one_object_without_reading_the_cloud(
    survey, labelled, survey_settings, penet, load, monkeypatch, tmp_path
):
    def marks_moved_by(metres):
        marks = load(survey / "objects.geojson")
        marks["features"][0]["geometry"]["coordinates"][0] += metres
        (tmp_path / "marks.geojson").write_text(json.dumps(marks))
        return survey_settings(objects=tmp_path / "marks.geojson")

    found, find, read = [], search.find, clouds.read_blocks
    monkeypatch.setattr(search, "find", lambda request, *rest: found.append(request.mark.id) or find(request, *rest))
    monkeypatch.setattr(clouds, "read_blocks", lambda *a: found.append("read") or read(*a))
    penet("labels", *marks_moved_by(0.4), out=tmp_path / "out")
    assert found == [1]
    far = penet("labels", *marks_moved_by(-16), out=tmp_path / "out")
    assert objects_table(far)["1"]["dropped"]
    assert not (far / "points/1.laz").exists()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    fresh = penet("labels", *marks_moved_by(-16), out=tmp_path / "fresh")
    assert objects_table(fresh) == objects_table(far)
    assert load(fresh / "annotations.json")["annotations"] == load(far / "annotations.json")["annotations"]


def test_a_changed_cloud_is_not_served_from_the_cache(survey, survey_settings, penet, tmp_path):
    cloud, heights = laspy.read(survey / "cloud.laz"), []
    for ceiling in (400, 286):
        cloud[np.asarray(cloud.z) < ceiling].write(tmp_path / "cloud.laz")
        made = penet("labels", *survey_settings(cloud=tmp_path / "cloud.laz"), out=tmp_path / "out")
        heights.append(float(objects_table(made)["1"]["height"]))
    assert heights[1] < heights[0] - 1


@pytest.mark.parametrize("in_place", [True, False])
def test_edited_points_are_used_and_never_overwritten(labelled, survey_settings, penet, tmp_path, in_place):
    out = shutil.copytree(labelled, tmp_path / "out", symlinks=True)
    folder = out / "points" if in_place else shutil.copytree(out / "points", tmp_path / "edited")
    cloud = laspy.read(folder / "2.laz")
    assert cloud.header.parse_crs().to_epsg() == 2180
    cloud[np.asarray(cloud.z) < cloud.z.min() + 3].write(folder / "2.laz")
    edited = (folder / "2.laz").read_bytes()
    for _ in range(2):
        rows = objects_table(penet("labels", *survey_settings(edited=None if in_place else folder), out=out))
        assert [id_ for id_, row in rows.items() if row["edited"] == "1"] == ["2"]
        assert float(rows["2"]["height"]) == pytest.approx(3, abs=0.2)
        assert "unusual size for its class" in rows["2"]["reasons"]
        assert (folder / "2.laz").read_bytes() == edited


@pytest.mark.parametrize(("name", "message"), [("99.las", "named after no mark"), ("7.las", "does not lie at mark 7")])
def test_a_misnamed_edit_is_refused(labelled, survey_settings, refused, tmp_path, name, message):
    cloud = laspy.read(labelled / "points/1.laz")
    cloud[:50].write(tmp_path / name)
    assert message in refused("labels", *survey_settings(edited=tmp_path))


def test_sparse_and_doubled_objects_lose_quality(survey, survey_settings, penet, load, tmp_path):
    cloud = laspy.read(survey / "cloud.laz")
    cloud[np.arange(0, len(cloud), 24)].write(tmp_path / "cloud.laz")
    points = [f["geometry"]["coordinates"] for f in load(survey / "objects.geojson")["features"][:2]]
    (tmp_path / "m.csv").write_text(
        "class,x,y\n" + "".join(f"pole,{x},{y}\n" for x, y in (*points, np.add(points[1], 0.05)))
    )
    words = survey_settings(cloud=tmp_path / "cloud.laz", objects=tmp_path / "m.csv")
    rows = objects_table(penet("labels", *words, out=tmp_path / "out"))
    assert "few points" in rows["1"]["reasons"]
    assert "same object as mark 3" in rows["2"]["reasons"]
    assert float(rows["2"]["quality"]) < float(rows["1"]["quality"]) < 0.8


def test_compare_labels_ranks_the_variants(survey, survey_settings, penet, load, tmp_path):
    cloud, rng = laspy.read(survey / "cloud.laz"), np.random.default_rng(0)
    cloud.write(tmp_path / "same.laz")
    cloud[np.arange(0, len(cloud), 3)].write(tmp_path / "third.laz")
    cloud[np.arange(0, len(cloud), 400)].write(tmp_path / "bare.laz")
    cloud.xyz = cloud.xyz + rng.normal(0, 0.2, cloud.xyz.shape)
    cloud.write(tmp_path / "noisy.laz")
    out = penet("compare-labels", *survey_settings(variants=tmp_path / "*.laz"), "threshold=0.8", out=tmp_path / "out")
    poles = {name: classes["pole"] for name, classes in load(out / "metrics.json")["clouds"].items()}
    scores = [poles[f"{name}.laz"]["mean_iou"] for name in ("same", "third", "noisy", "bare")]
    assert scores[0] == 1 > scores[1] > scores[2] > scores[3]
    assert poles["same.laz"]["instances"] == poles["reference"]["instances"] > poles["bare.laz"]["instances"]
    assert poles["third.laz"]["points_per_m2"] == pytest.approx(poles["reference"]["points_per_m2"] / 3, rel=0.15)
    listed = list(csv.DictReader(io.StringIO((out / "under_threshold.csv").read_text())))
    assert sum(row["class"] == "pole" for row in listed) == sum(row["under_threshold"] for row in poles.values()) > 0
    assert "bare.laz" in (out / "report.html").read_text()


def test_lost_marks_are_listed_and_names_stay_text(survey, survey_settings, penet, load, capsys, tmp_path):
    x, y = load(survey / "objects.geojson")["features"][0]["geometry"]["coordinates"]
    (tmp_path / "m.csv").write_text(f"class,x,y\n<script>,{x},{y}\n=1+1,{x + 5000},{y}\n")
    penet("labels", *survey_settings(objects=tmp_path / "m.csv"), out=tmp_path / "out")
    assert "No labels for mark 2: it lies outside the cloud" in capsys.readouterr().out
    lost = objects_table(tmp_path / "out")["2"]
    assert (lost["class"], lost["dropped"]) == ("'=1+1", "it lies outside the cloud")


@pytest.mark.parametrize("setting", ["cameras", "cloud", "objects", "images"])
def test_a_missing_input_is_named(refused, survey_settings, setting):
    assert "nowhere does not exist" in refused("labels", *survey_settings(**{setting: "nowhere"}))


def test_marks_outside_the_cloud_are_refused(refused, survey_settings, tmp_path):
    (tmp_path / "m.csv").write_text("class,x,y\npole,493020,321005\n")
    assert "outside the cloud" in refused("labels", *survey_settings(objects=tmp_path / "m.csv"))


@pytest.mark.parametrize("name", ["cut.laz", "cut.las"])
def test_a_truncated_cloud_is_refused(refused, survey, survey_settings, tmp_path, name):
    laspy.read(survey / "cloud.laz").write(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-300_000])
    assert f"{name} cannot be read" in refused("labels", *survey_settings(cloud=tmp_path / name))


def test_cameras_that_see_nothing_are_refused(refused, survey, survey_settings, tmp_path):
    shutil.copytree(survey / "params", tmp_path / "params")
    (tmp_path / "params/simulated_offset.xyz").write_text("492000 321900 280")
    assert "No photo shows" in refused("labels", *survey_settings(cameras=tmp_path / "params"))


def test_the_simulation_follows_its_seed(penet, tmp_path):
    def contents(seed, out):
        folder = penet("simulate", "length=30", "width=192", "density=5", f"seed={seed}", out=tmp_path / out)
        return [(folder / name).read_bytes() for name in ("truth.json", "images/SIM_0001.JPG", "cloud.laz")]

    first = contents(1, "a")
    assert all(a != b for a, b in zip(first, contents(2, "b"), strict=True))
    assert contents(1, "b") == first


def test_real_street_poles_keep_their_arms(real_data, penet, load, tmp_path):
    folder = real_data / "surveys/street-poles"
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    penet("labels", *(f"{key}={folder / name}" for key, name in files.items()), "formats=null", out=tmp_path)
    images = coco.read(tmp_path / "annotations.json").images
    made = {(i.name, id_): xyxy for i in images for id_, xyxy in zip(i.objects, i.regions.xyxy, strict=True)}
    rows = [row for row in load(folder / "truth.json") if row["in_frame"] >= 0.9]
    assert np.mean([iou(np.array(row["xyxy"]), made[row["image"], row["id"]]) for row in rows]) > 0.85
