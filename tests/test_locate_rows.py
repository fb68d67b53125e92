"""Rows of look-alikes, the terrain, and boxes that only their rays can place."""

import csv
import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import laspy
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from penet.core.boxes import Boxes, bounds
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import Guess
from penet.survey.cameras.photos import match_photos
from penet.survey.clouds.occupancy import Occupancy, fixed_point
from penet.survey.locating import surfaces
from penet.survey.locating.objects import UNDER_THE_GROUND, locate
from penet.survey.locating.pairs import Depths, Meetings, passing
from penet.survey.locating.sightings import Sightings
from penet.survey.locating.terrain import Terrain
from tests import geotagged

rows = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/locate_rows.py")))
CUBE = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (0, 1)])
ONE_FAMILY = np.zeros(1, int)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def of_cloud(points, cameras):
    space = Occupancy.of(fixed_point(points, np.zeros(3)), np.zeros(3))
    return Terrain(space=space).plus(surfaces.of_cloud(space, cameras))


def boxed(cameras, feet, shape=CUBE):
    outlines = [[camera.project(foot + shape)[0] for foot in feet] for camera in cameras]
    return [
        Boxes.of(np.reshape([bounds(one) for one in own if camera.in_frame(one).all()], (-1, 4)))
        for camera, own in zip(cameras, outlines, strict=True)
    ]


def plain(level=100):
    return np.column_stack([np.mgrid[-60:130, -60:110].reshape(2, -1).T, np.full(190 * 170, level)]).astype(float)


@pytest.mark.parametrize(
    "case",
    [
        rows.Case("orchard", metres=0.4, degrees=0.4),
        rows.Case("cars", metres=0.2, degrees=0.2, cloud=True),
        rows.Case("lattice", relief=0),
    ],
    ids=lambda case: case.kind,
)
def test_rows_of_look_alikes_are_counted(case):
    site = rows.simulate(case._replace(photos=(4, 5), height=45, seed=1))
    terrain = of_cloud(site.cloud, site.cameras) if case.cloud else Terrain()
    found = locate(Sightings.of(site.cameras, site.boxes, ONE_FAMILY), None, terrain)
    precision, recall, _ = rows.score(site, [one.foot[:2] for one in found if not one.rejected])
    assert min(precision, recall) >= 0.95


def test_the_pattern_joins_the_boxes_of_photos_that_have_only_tags():
    site = rows.simulate(rows.Case(metres=0.8, degrees=1.5, photos=(3, 4), height=45, relief=1))
    guess = Guess(1.5, 1.5, np.radians(1.5), np.radians(4), 0.01)
    cameras = [replace(camera, guess=guess, above_take_off=camera.position[2] - 100) for camera in site.cameras]
    found = locate(Sightings.of(cameras, site.boxes, ONE_FAMILY), None, Terrain().plus(surfaces.of_take_off(cameras)))
    found = [one for one in found if not one.rejected]
    assert len(found) == pytest.approx(site.counted.sum(), rel=0.1)
    assert all("posed by tags" in one.flags for one in found)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0, 45, 80]))
def test_the_search_along_planes_finds_the_rays_that_meet(seed, tilt):
    rng = np.random.default_rng(seed)
    cameras = rows.flight(rows.Case(tilt=tilt, photos=(1, 2)), rng)
    corners = rng.uniform(50, 2900, (2, 150, 2))
    seen = Sightings.of(cameras, [Boxes.of(np.hstack([own, own + 40])) for own in corners], ONE_FAMILY)
    probes = np.zeros(150, int), np.arange(150)
    depths = Depths.of(seen, Terrain(), seen.whole)
    found = passing(seen, np.array([[0, 1]]), probes, np.full(150, 0.01), seen.whole, depths)
    a, b = np.mgrid[:150, 150:300].reshape(2, -1)
    met = Meetings.of(seen, a, b)
    meet = (met.misses < 0.003) & (met.depths.min(0) > 20) & (met.parallax > 0.05)
    assert set(zip(a[meet], b[meet], strict=True)) <= set(zip(*found, strict=True))
    assert len(found[0]) < len(a) / 10


@settings(max_examples=15)
@given(st.floats(-0.15, 0.15), st.floats(-0.15, 0.15), st.floats(0, 50))
def test_a_ray_ends_on_sloping_ground_despite_stray_points(east, north, tilt):
    plan = np.random.default_rng(0).uniform(-90, 90, (3000, 2))
    ties = np.column_stack([plan, plan @ (east, north)])
    ties[::50, 2] += np.resize([30, -30], 60)
    origin, ray = np.array([[0, 0, 40.0]]), np.array([[np.sin(np.radians(tilt)), 0, -np.cos(np.radians(tilt))]])
    depth = Terrain().plus(surfaces.of_ties(ties)).meet(origin, ray, np.zeros(1))[0]
    x, y, z = (origin + ray * depth)[0]
    assert z == pytest.approx(east * x + north * y, abs=0.6)


def test_what_is_under_the_ground_is_rejected():
    cameras = rows.flight(rows.Case(photos=(2, 4), relief=0), np.random.default_rng(0))
    feet = np.array([(5, 10, 100), (20, 30, 100), (12, 22, 80), (25, 15, -300)], float)
    found = locate(Sightings.of(cameras, boxed(cameras, feet), ONE_FAMILY), None, of_cloud(plain(), cameras))
    np.testing.assert_allclose(sorted(one.foot.tolist() for one in found if not one.rejected), feet[:2], atol=0.2)
    assert UNDER_THE_GROUND in {one.rejected for one in found}


def test_what_many_photos_show_on_a_mast_is_kept_and_flagged():
    cameras = rows.flight(rows.Case(photos=(2, 4), relief=0), np.random.default_rng(0))
    terrain = Terrain().plus(surfaces.of_ties(plain()[::7]))
    (found,) = locate(Sightings.of(cameras, boxed(cameras, [(15, 25, 118)]), ONE_FAMILY), None, terrain)
    assert (found.rejected, found.flags) == (None, ("not on the ground",))
    np.testing.assert_allclose(found.foot, (15, 25, 118), atol=0.4)


def test_one_level_view_ends_on_the_wall_that_the_cloud_has():
    cameras = rows.flight(rows.Case(tilt=90, height=20, photos=(1, 1), relief=0), np.random.default_rng(0))
    wall = np.mgrid[-10:10:0.1, 25:26, 100:130:0.1].reshape(3, -1).T
    seen = Sightings.of(cameras, boxed(cameras, [(2, 25, 121)]), ONE_FAMILY)
    (found,) = locate(seen, None, of_cloud(np.vstack([plain(), wall]), cameras))
    assert "placed by its ray on the cloud" in found.flags
    np.testing.assert_allclose(found.foot, (2, 25, 121), atol=0.5)


@pytest.mark.parametrize(("is_surveyed", "count"), [(True, 0), (False, 4)])
def test_boxes_that_no_photo_confirms_are_placed_only_without_a_project(is_surveyed, count):
    cameras = rows.flight(rows.Case(photos=(1, 4), relief=0), np.random.default_rng(0))
    boxes = [Boxes.of(np.array([[1980, 1480, 2020, 1520.0]]))] * 4
    seen = replace(Sightings.of(cameras, boxes, ONE_FAMILY), is_surveyed=is_surveyed)
    found = [one for one in locate(seen, None, Terrain().plus(surfaces.of_ties(plain()[::7]))) if not one.rejected]
    assert ["placed by its ray on the matched points" in one.flags for one in found] == [True] * count


class Water(geotagged.Ground):
    def shades(self, plan):
        return np.full(plan.shape[:2], 90, np.uint8)


def write_boxes(folder, names, size, found):
    boxes = [(n, box) for n, own in enumerate(found) for box in own.xyxy]
    content = {
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)],
        "annotations": [
            {"id": id_, "image_id": n, "category_id": 1, "bbox": [*box[:2], *box[2:] - box[:2]], "score": 0.9}
            for id_, (n, box) in enumerate(boxes)
        ],
        "categories": [{"id": 1, "name": "boat"}],
    }
    (folder / "detections.json").write_text(json.dumps(content))


def card(folder, plan, feet, **flight):
    """The settings for blank photos with tags, and their boxes. One more photo has no position."""
    cameras = geotagged.fly(folder / "card", Water(0), plan, **flight)
    geotagged.save(folder / "card/indoors.jpg", np.zeros((320, 480), np.uint8))
    names = [*(camera.photo for camera in cameras), "indoors.jpg"]
    write_boxes(folder, names, geotagged.LENS.size, boxed(cameras, feet, 2 * CUBE))
    return f"detections={folder}", f"cameras={folder / 'card'}"


def errors(out, feet):
    found = table(out / "objects.csv")
    assert len(found) == len(feet)
    return found, KDTree(feet[:, :2]).query([[float(row[axis]) for axis in "xy"] for row in found])[0]


@pytest.mark.parametrize("step", [10, 70])
def test_photos_that_do_not_match_place_each_object_once_by_its_rays(penet, tmp_path, capsys, step):
    plan = [(step * n, 0) for n in range(4)]
    feet = geotagged.ORIGIN + np.array([(x + 4, (-1) ** n * 12, 0) for n, (x, _) in enumerate(plan)])
    out = penet("locate", *card(tmp_path, plan, feet, gps=1, yaws=[3, -3, 2, -2]), out=tmp_path / "out")
    found, misses = errors(out, feet)
    assert (misses < [float(row["uncertainty"]) for row in found]).all()
    assert misses.max() < 3 and max(float(row["uncertainty"]) for row in found) < 6
    assert all("placed by its ray on the take-off height" in row["flags"] for row in found)
    assert [row["pose"] for row in table(out / "photos.csv")] == ["tags only"] * 4 + ["none"]
    assert "indoors.jpg" in capsys.readouterr().out


def write_terrain(path, heights, bands=1):
    """In degrees, as downloaded terrain is. `heights` is a function of the metres east of the origin."""
    west, north = geotagged.UTM(*np.add(geotagged.ORIGIN[:2], (-200, 200)), inverse=True)
    transform = rasterio.Affine(5e-5, 0, west, 0, -5e-5, north)
    columns, lines = np.meshgrid(*2 * [np.arange(200) + 0.5])
    east = geotagged.UTM(west + 5e-5 * columns, north - 5e-5 * lines)[0] - geotagged.ORIGIN[0]
    with rasterio.open(path, "w", "GTiff", 200, 200, bands, "EPSG:4326", transform, "float32") as file:
        file.write(np.stack([heights(east)] * bands))
    return f"terrain={path}"


def test_a_terrain_raster_places_objects_downhill_whatever_its_datum(penet, tmp_path):
    feet = geotagged.ORIGIN + np.array([(0, 15, 0), (70, 20, -14), (140, -25, -28)])
    words = card(tmp_path, [(0, 0), (70, 0), (140, 0)], feet, gps=0)
    terrain = write_terrain(tmp_path / "dtm.tif", lambda east: 60 - 0.2 * east)
    assert errors(penet("locate", *words, out=tmp_path / "level"), feet)[1].max() > 5
    found, misses = errors(penet("locate", *words, terrain, out=tmp_path / "out"), feet)
    assert misses.max() < 0.7
    assert [float(row["z"]) for row in found] == pytest.approx([60, 46, 32], abs=0.5)


def test_ground_that_is_not_known_is_refused(refused, tmp_path):
    words = card(tmp_path, [(0, 0), (70, 0)], geotagged.ORIGIN[None], gimbal=False)
    assert "terrain=" in refused("locate", *words)
    assert "no map of heights" in refused("locate", *words, write_terrain(tmp_path / "rgb.tif", np.zeros_like, 3))
    assert "no heights" in refused("locate", *words, write_terrain(tmp_path / "gap.tif", lambda east: east * 0 - 9999))


def test_objects_boxed_through_odms_poses_come_back_from_the_photos_alone(penet, real_data, tmp_path):
    beach = real_data / "surveys/beach"
    cameras = match_photos(read_project(beach / "odm").cameras, beach / "images").cameras
    cloud = laspy.read(beach / "cloud.laz").xyz[::20]
    plan = np.array([(float(row["x"]), float(row["y"])) for row in table(beach / "marks.csv")])
    feet = np.column_stack([plan, cloud[KDTree(cloud[:, :2]).query(plan, 200)[1], 2].min(1) - 0.5])
    names, size = [camera.photo for camera in cameras], cameras[0].lens.size
    write_boxes(tmp_path, names, size, boxed(cameras, feet, CUBE * (1, 1, 1.5)))
    out = penet("locate", f"detections={tmp_path}", f"cameras={beach / 'images'}", out=tmp_path / "out")
    assert errors(out, feet)[1].max() < 1
