"""Marks whose object the cloud lacks: laid flat, raised into a solid, or ignored."""

import csv
import io

import laspy
import numpy as np
import pytest
import shapely

from penet.core.boxes import bounds, iou, share_inside
from penet.core.errors import UserError
from penet.core.settings import defaults, validate
from penet.formats import coco
from penet.survey.labelling.comparison import match
from penet.survey.labelling.pipeline import label_survey
from penet.survey.labelling.settings import Survey


@pytest.fixture(scope="module")
def scene(survey, load, tmp_path_factory):
    """The survey with a hole in its cloud where the first pole stood. Also each mark, and a bare place on the track."""
    features = load(survey / "objects.geojson")["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    cloud = laspy.read(survey / "cloud.laz")
    path = tmp_path_factory.mktemp("holed") / "cloud.laz"
    cloud[np.hypot(cloud.x - shapes[0].x, cloud.y - shapes[0].y) > 1.5].write(path)
    bare = np.array([492060.0, 321000.0])
    near = cloud.xyz[np.hypot(cloud.x - bare[0], cloud.y - bare[1]) < 1]
    return path, shapes, np.r_[bare, np.median(near[:, 2])]


@pytest.fixture
def label(survey, scene, tmp_path):
    """Label rows of class, shape and height."""

    def run(rows, **changes):
        lines = "".join(f'{name},"{shape.wkt}",{height}\n' for name, shape, height in rows)
        (tmp_path / "marks.csv").write_text("class,WKT,Height\n" + lines)
        files = {"cameras": survey / "params", "cloud": scene[0], "images": survey / "images"}
        return label_survey(
            validate(Survey, defaults("survey") | files | {"objects": tmp_path / "marks.csv"} | changes)
        )

    return run


def true_regions(survey, labelling, id_):
    """Pairs of a true box of an object, and the region that it got in that photo."""
    truth = coco.read(survey / "truth.json")
    return [
        (true.boxes.xyxy[true.objects.index(id_)], made.regions.xyxy[made.objects.index(id_)])
        for true, made in zip(truth.images, labelling.labels.images, strict=True)
        if id_ in true.boxed_objects and true.shares[true.objects.index(id_)][0] > 0.9
    ]


def test_an_object_in_a_hole_is_an_ignored_region_wherever_it_shows(survey, scene, label):
    labelling = label([("pole", scene[1][0], ""), ("pole", scene[1][1], "")])
    assert [outcome.made for outcome in labelling.outcomes] == ["ignored", "cloud"]
    assert "hole" in labelling.outcomes[0].problem
    pairs = true_regions(survey, labelling, 1)
    assert len(pairs) > 5
    assert min(share_inside(true, made) for true, made in pairs) > 0.97
    assert all(
        one.made is None for one in match(coco.read(survey / "truth.json"), labelling.labels) if one.object_id == 1
    )


def test_a_mark_just_outside_the_cloud_is_ignored_and_a_far_one_is_unseen(scene, label):
    x, y, _ = scene[2]
    labelling = label([("pole", scene[1][1], ""), *(("pole", shapely.Point(x, y + far), "") for far in (29, 9000))])
    assert [outcome.made for outcome in labelling.outcomes] == ["cloud", "ignored", "unseen"]
    assert any(2 in image.objects for image in labelling.labels.images)


@pytest.mark.parametrize(
    ("cell", "setting", "height"), [("", None, 0), ("0", None, 0), ("2 m", None, 2), ("", "lid:3", 3)]
)
def test_a_polygon_is_laid_on_the_ground_or_raised(scene, label, cell, setting, height):
    x, y, z = scene[2]
    square = shapely.box(x - 1, y - 1, x + 1, y + 1)
    labelling = label([("lid", square, cell)], height=setting)
    (outcome,) = labelling.outcomes
    assert (outcome.made, outcome.quality.score) == ("raised" if height else "flat", 1)
    assert ("Raised" if height else "Laid flat") in labelling.summary()
    corners = np.array([(*corner, z + up) for corner in square.exterior.coords for up in (0, height)])
    scores = [
        iou(image.boxes.xyxy[0], bounds(camera.project(corners)[0]))
        for image, camera in zip(labelling.labels.images, labelling.cameras, strict=True)
        if len(image.boxes) and image.shares[0][0] == 1
    ]
    assert len(scores) > 5
    assert min(scores) > 0.93


def test_a_height_raises_only_the_points_that_the_cloud_lacks(scene, label):
    rows = [("pole", scene[1][0], ""), ("pole", scene[1][1], ""), ("sapling", shapely.Point(scene[2][:2]), "2")]
    holed, whole, sapling = label(rows, height=9, width="sapling:1.5").outcomes
    assert [holed.made, whole.made, sapling.made] == ["raised", "cloud", "raised"]
    assert (holed.quality.height, holed.quality.length) == pytest.approx((9, 3), abs=0.5)
    assert "width is a guess" in holed.quality.reasons[0]
    assert (sapling.quality.height, sapling.quality.length, sapling.quality.score) == pytest.approx(
        (2, 1.5, 1), abs=0.1
    )


def test_an_empty_polygon_is_not_flat_if_its_class_stands(scene, label):
    x, y, _ = scene[2]
    gate = next(shape for shape in scene[1] if shape.area)
    rows = [("gate", gate, ""), ("gate", gate.buffer(0.1), ""), ("gate", shapely.box(x - 1, y - 1, x + 1, y + 1), "")]
    assert label(rows).outcomes[2].made == "ignored"


@pytest.mark.parametrize("cell", ["281.3", "41.5", "tall"])
def test_a_height_field_with_another_meaning_is_passed_over(scene, label, cell):
    labelling = label([("pole", shape, cell) for shape in scene[1][1:]])
    assert {outcome.made for outcome in labelling.outcomes} == {"cloud"}
    assert "No height was taken from the marks" in labelling.summary()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"height": "tre:8"}, "names tre, but the classes"),
        ({"height": "1,5"}, "one for each class"),
        ({"height": -1}, "height"),
        ({"height_field": "h"}, "has no field 'h'"),
        ({"width_field": "class"}, "is not a number"),
        ({}, "give their height="),
    ],
)
def test_sizes_that_cannot_be_meant_are_refused(scene, label, changes, message):
    with pytest.raises(UserError, match=message):
        label([("tree", scene[1][0], "")], **changes)


def test_the_command_says_how_each_object_was_made(scene, survey_settings, penet, tmp_path):
    x, y, _ = scene[2]
    (tmp_path / "m.csv").write_text(f"class,x,y\npole,{scene[1][0].x},{scene[1][0].y}\nsapling,{x},{y}\n")
    words = survey_settings(cloud=scene[0], objects=tmp_path / "m.csv", formats=None)
    out = penet("labels", *words, "height=sapling:2", out=tmp_path / "out")
    assert [row["made"] for row in csv.DictReader(io.StringIO((out / "objects.csv").read_text()))] == [
        "ignored",
        "raised",
    ]
    assert not list(out.glob("points/*"))
