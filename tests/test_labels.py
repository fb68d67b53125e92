import shutil
from collections import defaultdict

import laspy
import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO

from penet.core.boxes import Boxes, iou
from penet.formats import coco
from penet.survey import cloud, isolation
from penet.survey.camera import Camera, Lens
from penet.survey.marks import Mark
from penet.survey.views import View, label_photo
from penet.survey.voxels import Grid, Occupancy, distinct


def mean_ious(survey, folder):
    made = {
        (image.name, id_): box
        for image in coco.read(folder / "annotations.json").images
        for id_, box in zip(image.objects, Boxes.concatenate([image.boxes, image.ignored]).xyxy, strict=True)
    }
    truth, scores = coco.read(survey / "truth.json"), defaultdict(list)
    for image in truth.images:
        for id_, label, box in zip(image.objects, image.boxes.labels, image.boxes.xyxy, strict=False):
            scores[truth.taxonomy.names[label]].append(iou(box, made.get((image.name, id_), np.zeros(4))))
    return {name: np.mean(values) for name, values in scores.items()}


def test_labels_match_the_true_boxes(survey, labelled):
    scores = mean_ious(survey, labelled)
    assert scores["gate"] > 0.9
    assert scores["pole"] > 0.85


def test_the_papers_steps_keep_the_wires_around_poles(survey, survey_settings, penet, tmp_path):
    scores = mean_ious(survey, penet("labels", *survey_settings(method="paper"), out=tmp_path))
    assert scores["gate"] > 0.85
    assert 0.2 < scores["pole"] < 0.7


def test_the_output_is_plain_coco_that_finds_its_photos(labelled):
    plain = COCO(labelled / "annotations.json")
    assert [category["name"] for category in plain.cats.values()] == ["gate", "pole"]
    assert {label["object_id"] for label in plain.anns.values()} == set(range(1, 8))
    assert all(image.path.is_file() for image in coco.read(labelled / "annotations.json").images)


def test_chunk_size_changes_nothing(labelled, survey_settings, penet, load, monkeypatch, tmp_path):
    monkeypatch.setattr(cloud, "CHUNK", 37_001)
    again = penet("labels", *survey_settings(), out=tmp_path)
    assert load(again / "annotations.json")["annotations"] == load(labelled / "annotations.json")["annotations"]


def test_lost_marks_are_listed_and_names_stay_text(survey, survey_settings, penet, load, capsys, tmp_path):
    x, y = load(survey / "objects.geojson")["features"][0]["geometry"]["coordinates"]
    (tmp_path / "m.csv").write_text(f"class,x,y\n<script>,{x},{y}\n<script>,{x + 5000},{y}\n")
    report = (
        penet("labels", *survey_settings(objects=tmp_path / "m.csv"), out=tmp_path / "out") / "report.html"
    ).read_text()
    assert "No labels for mark 2: it lies outside the cloud" in capsys.readouterr().out
    assert "&lt;script&gt;" in report
    assert "<script>" not in report
    assert "data:image/jpeg" in report


@pytest.mark.parametrize("setting", ["cameras", "cloud", "objects", "images"])
def test_a_missing_input_is_named(refused, survey_settings, setting):
    assert "nowhere does not exist" in refused("labels", *survey_settings(**{setting: "nowhere"}))


def test_marks_outside_the_cloud_are_refused(refused, survey_settings, tmp_path):
    (tmp_path / "m.csv").write_text("class,x,y\npole,321005,492020\n")
    assert "outside the cloud" in refused("labels", *survey_settings(objects=tmp_path / "m.csv"))


@pytest.mark.parametrize("name", ["cut.laz", "cut.las"])
def test_a_truncated_cloud_is_refused(refused, survey, survey_settings, tmp_path, name):
    laspy.read(survey / "cloud.laz").write(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-300_000])
    assert f"{name} cannot be read" in refused("labels", *survey_settings(cloud=tmp_path / name))


def test_cameras_that_see_nothing_are_refused(refused, survey, survey_settings, tmp_path):
    shutil.copytree(survey / "params", tmp_path / "params")
    (tmp_path / "params/simulated_offset.xyz").write_text("492000 321000 0")  # below the ground, looking down
    assert "No photo shows" in refused("labels", *survey_settings(cameras=tmp_path / "params"))


def test_the_simulation_follows_its_seed(penet, tmp_path):
    def contents(seed, out):
        folder = penet("simulate", "length=30", "width=192", "density=5", f"seed={seed}", out=tmp_path / out)
        return [(folder / name).read_bytes() for name in ("truth.json", "images/SIM_0001.JPG", "cloud.laz")]

    first = contents(1, "a")
    assert all(a != b for a, b in zip(first, contents(2, "b"), strict=True))
    assert contents(1, "b") == first


def block(rng, count, low, high):
    return rng.uniform(low, high, (count, 3))


@pytest.mark.parametrize("density", [15, 300])
def test_a_pole_keeps_its_boom_and_foot_and_loses_wire_bush_and_noise(density):
    rng = np.random.default_rng(1)
    parts = [
        block(rng, 196 * density, (-7, -7, -0.02), (7, 7, 0.02)),
        block(rng, 10 * density, (-0.15, -0.15, 0), (0.15, 0.15, 9)),
        block(rng, 2 * density, (-0.04, 0, 6.96), (0.04, 3, 7.04)),
        block(rng, 6 * density, (-7, 2.98, 6.98), (7, 3.02, 7.02)),
        block(rng, 8 * density, (2, -3, 0), (4, -1, 2)),
        block(rng, 15, (-7, -7, -4), (7, 7, 25)),
    ]
    points = np.vstack(parts)
    points[:, 2] += 0.1 * points[:, 0]
    kept = isolation.isolate(points, Mark(1, "pole", shapely.Point(0.4, -0.3)), 5.0)
    np.testing.assert_allclose([kept.min(0), kept.max(0)], [[-0.15, -0.15, 0], [0.15, 3, 9]], atol=0.35)


@pytest.mark.parametrize("shape", [shapely.Point(0, 0), shapely.box(-2.8, -1.6, 2.8, 1.6)])
def test_a_car_under_a_branch_is_isolated(shape):
    rng = np.random.default_rng(2)
    ground = block(rng, 15000, (-7, -7, -0.02), (7, 7, 0.02))
    ground = ground[(np.abs(ground[:, :2]) > (2.2, 0.9)).any(1)]
    parts = [ground, block(rng, 3000, (-2.2, -0.9, 0.3), (2.2, 0.9, 1.5)), block(rng, 3000, (1, -2, 4), (5, 2, 6))]
    kept = isolation.isolate(np.vstack(parts), Mark(1, "car", shape), 5.0)
    np.testing.assert_allclose([kept.min(0), kept.max(0)], [[-2.2, -0.9, 0], [2.2, 0.9, 1.5]], atol=0.35)


@pytest.mark.parametrize("method", [isolation.isolate, isolation.paper_steps])
def test_bare_ground_is_no_object(method):
    ground = block(np.random.default_rng(3), 9000, (-7, -7, -0.02), (7, 7, 0.02))
    with pytest.raises(isolation.NotFound, match="nothing stands"):
        method(ground, Mark(1, "pole", shapely.Point(0, 0)), 5.0)


def test_a_wall_hides_an_object_but_the_object_does_not_hide_itself():
    rng = np.random.default_rng(4)
    car, wall = block(rng, 4000, (-2, -1, 0), (2, 1, 1.5)), block(rng, 40000, (5, -9, 0), (5.05, 9, 12))
    grid = Grid(np.zeros(3), Occupancy.VOXEL)
    space = Occupancy(grid, distinct(grid.keys(np.vstack([car, wall]))))
    assert space.sees(np.array([-30.0, 3, 30]), car[:200], space.around(car)).all()
    assert space.sees(np.array([30.0, 3, 30]), car[:200], space.around(car)).mean() < 0.04


def test_the_shares_decide_between_label_ignored_region_and_nothing(tmp_path):
    camera = Camera("a.jpg", Lens((99, 99), (99, 99), (50, 50)), np.eye(3), np.zeros(3))
    shares = {"cut": (0.29, 1), "clear": (0.3, 0.3), "behind": (1, 0.29), "hidden": (1, 0)}
    image = label_photo(1, camera, tmp_path, [View(k, 0, np.array([0.0, 0, 5, 5]), *v) for k, v in shares.items()])
    assert (image.objects, len(image.boxes), len(image.ignored)) == (("clear", "cut", "behind"), 1, 2)
