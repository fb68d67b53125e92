import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from penet.survey.clouds.occupancy import Occupancy, Sight, fixed_point
from penet.survey.isolation import auto, ground, paper
from penet.survey.isolation.sites import MARGIN, Flat, NotFound, Site, within
from penet.survey.labelling.finding import search_area
from penet.survey.labelling.marks import Mark
from penet.survey.labelling.views import View, label_photo

ORIGIN = np.zeros(3)


def block(rng, count, low, high):
    return rng.uniform(low, high, (count, 3))


def floor(rng, count=15000):
    return block(rng, count, (-7, -7, -0.02), (7, 7, 0.02))


def extent(parts, shape, **more):
    area = shape.buffer(5) if isinstance(shape, shapely.Point) else shape
    points = np.vstack(parts)
    voxels = space_of(points).points()
    near = points[within(area.buffer(MARGIN), points)]
    kept = auto.isolate(Site(near, shape, area, beyond=lambda wide: voxels[within(wide, voxels)], **more)).points
    return [kept.min(0), kept.max(0)]


@pytest.mark.parametrize("density", [15, 300])
def test_a_pole_keeps_its_boom_and_foot_and_loses_wire_bush_and_noise(density):
    rng = np.random.default_rng(1)
    parts = [
        floor(rng, 196 * density),
        block(rng, 10 * density, (-0.15, -0.15, 0), (0.15, 0.15, 9)),
        block(rng, 2 * density, (-0.04, 0, 6.96), (0.04, 3, 7.04)),
        block(rng, 6 * density, (-7, 2.98, 6.98), (7, 3.02, 7.02)),
        block(rng, 8 * density, (2, -3, 0), (4, -1, 2)),
        block(rng, 15, (-7, -7, -4), (7, 7, 25)),
    ]
    points = np.vstack(parts)
    points[:, 2] += 0.1 * points[:, 0]
    np.testing.assert_allclose(extent([points], shapely.Point(0.4, -0.3)), [[-0.15, -0.15, 0], [0.15, 3, 9]], atol=0.3)


def rod(rng, start, end, radius, per_metre):
    count = int(per_metre * np.linalg.norm(np.subtract(end, start)))
    return np.linspace(start, end, count) + rng.uniform(-radius, radius, (count, 3))


@settings(max_examples=12)
@given(st.floats(0, 2 * np.pi), st.floats(5.5, 11))
def test_a_signal_arm_is_kept_beyond_the_radius_and_a_wire_is_not(bearing, reach):
    rng = np.random.default_rng(1)
    root = np.array([0, 0, 6])
    tip = root + reach * np.array([np.cos(bearing), np.sin(bearing), 0])
    pole = [
        rod(rng, (0, 0, 0), (0, 0, 8), 0.1, 40),
        rod(rng, root, tip, 0.06, 25),
        rod(rng, tip, tip - (0, 0, 1), 0.1, 40),
    ]
    wires = [rod(rng, root + (0, 0, 1), (far * -tip[1], far * tip[0], 7), 0.01, 10) for far in (4, -0.8)]  # noqa: RUF005
    found = extent([floor(rng), *pole, *wires], shapely.Point(0.2, 0))
    np.testing.assert_allclose(found, [np.vstack(pole).min(0), np.vstack(pole).max(0)], atol=0.45)


@pytest.mark.parametrize(("half", "height"), [(3, 3), (6, 4), (9, 3)])
def test_a_point_on_a_roof_gives_the_whole_roof(half, height):
    rng = np.random.default_rng(2)
    terrain = block(rng, 50000, (-16, -16, -0.02), (16, 16, 0.02))
    roof = (np.abs(terrain[:, :2]) < (half, 0.85 * half)).all(1)
    terrain[roof, 2] += height
    corner = np.array([half, 0.85 * half, 0])
    found = extent([terrain], shapely.Point(0.5, 0))
    np.testing.assert_allclose(found, [-corner, corner + (0, 0, height)], atol=0.3)  # noqa: RUF005


def test_a_point_on_a_trunk_gives_the_tree():
    rng = np.random.default_rng(3)
    parts = [floor(rng), rod(rng, (0, 0, 0), (0, 0, 4), 0.15, 60), block(rng, 6000, (-2, -2, 4), (2, 2, 8))]
    np.testing.assert_allclose(extent(parts, shapely.Point(0, 0)), [[-2, -2, 0], [2, 2, 8]], atol=0.25)


@pytest.mark.parametrize(
    "over", [((-7, -7, 4), (3, 3, 6)), ((-7, 0, 6), (7, 0.02, 6.02)), ((0, 0, 0.3), (0.1, 0.1, 0.45))]
)
def test_a_crown_a_wire_or_a_tuft_does_not_become_a_manhole(over):
    rng = np.random.default_rng(4)
    count = int(60 * np.prod(np.ptp(over, axis=0).clip(min=0.4)))
    with pytest.raises(Flat):
        extent([floor(rng), block(rng, count, *over)], shapely.box(-0.5, -0.5, 0.5, 0.5))


def test_a_pole_at_the_edge_of_a_terrace_stands_on_the_terrace():
    rng = np.random.default_rng(5)
    terrain = floor(rng)
    terrain[terrain[:, 0] > 1, 2] -= 3
    parts = [terrain, block(rng, 900, (-0.15, -0.15, 0), (0.15, 0.15, 9))]
    np.testing.assert_allclose(extent(parts, shapely.Point(0, 0)), [[-0.15, -0.15, 0], [0.15, 0.15, 9]], atol=0.15)


@pytest.mark.parametrize("shape", [shapely.Point(0, 0), shapely.box(-2.8, -1.6, 2.8, 1.6)])
def test_a_car_under_a_branch_and_beside_another_is_isolated(shape):
    rng = np.random.default_rng(2)
    terrain, car = floor(rng), block(rng, 3000, (-2.2, -0.9, 0.3), (2.2, 0.9, 1.5))
    terrain = terrain[(np.abs(terrain[:, :2]) > (2.2, 0.9)).any(1)]
    parts = [terrain, car, np.add(car, (0, 2.25, 0)), block(rng, 3000, (1, -2, 4), (5, 2, 6))]
    np.testing.assert_allclose(extent(parts, shape), [[-2.2, -0.9, 0], [2.2, 0.9, 1.5]], atol=0.2)


def test_touching_objects_are_divided_between_their_marks():
    rng = np.random.default_rng(6)
    parts = [floor(rng), block(rng, 6000, (-2, -1, 0.3), (2, 3, 1.5))]
    found = extent(parts, shapely.Point(0, 0), neighbours=[shapely.Point(0, 2)])
    np.testing.assert_allclose(found, [[-2, -1, 0], [2, 1, 1.5]], atol=0.2)


def test_the_clouds_own_ground_class_is_used():
    rng = np.random.default_rng(7)
    points = np.vstack([floor(rng), block(rng, 2000, (-1.5, -1.5, 0.98), (1.5, 1.5, 1.02))])  # a plinth
    points = points[(np.abs(points[:, :2]) > 1.5).any(1) | (points[:, 2] > 0.5)]
    middle = (np.abs(points[:, :2]) < 0.8).all(1)
    assert not ground.heights_above_ground(points)[1][middle].any()
    assert ground.heights_above_ground(points, np.ones(len(points), bool))[1][middle].all()
    assert not ground.heights_above_ground(points, np.arange(len(points)) < 5)[1][middle].any()  # too few to trust


@given(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.sampled_from([400, 4000]))
def test_any_slope_is_ground(east, north, count):
    points = floor(np.random.default_rng(8), count)
    points[:, 2] += points[:, :2] @ (east, north)
    assert ground.heights_above_ground(points)[1].mean() > 0.97


@pytest.mark.parametrize("method", [auto, paper])
def test_bare_ground_is_no_object(method):
    mark = shapely.Point(0, 0)
    with pytest.raises(NotFound, match="nothing stands"):
        method.isolate(Site(floor(np.random.default_rng(3)), mark, mark.buffer(5)))


@given(st.integers(0, 10**6), st.integers(8, 400), st.booleans())
def test_any_scatter_gives_an_object_or_a_cause(seed, count, is_point):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, rng.choice([0.001, 0.3, 3], 3), (count, 3))
    points = np.vstack([points + (0, 0, rng.choice([0, 5])), floor(rng, rng.choice([0, 30, 900]))])  # noqa: RUF005
    shape = shapely.Point(0, 0) if is_point else shapely.box(-2, -1, *rng.uniform(-0.9, 3, 2))
    try:
        kept = auto.isolate(Site(points, shape, shape.buffer(5 * is_point))).points
    except NotFound as error:
        assert str(error)
    else:
        assert np.isfinite(kept).all()


@given(st.integers(0, 10**6))
def test_a_disc_holds_the_points_that_its_polygon_does(seed):
    rng = np.random.default_rng(seed)
    disc, points = shapely.Point(rng.normal(0, 1, 2)).buffer(rng.uniform(1, 6)), floor(rng, 2000)
    assert np.mean(within(disc, points) != shapely.contains_xy(disc, *points.T[:2])) < 0.005


def space_of(points):
    return Occupancy.of(fixed_point(points, ORIGIN), ORIGIN)


def test_the_search_widens_under_a_tower_only():
    rng, mark = np.random.default_rng(9), Mark(1, "pylon", shapely.Point(0, 0))
    for height, radius in ((12, 5), (40, 12)):
        space = space_of(np.vstack([floor(rng), block(rng, 3000, (-1, -1, 0), (1, 1, height)), [[0, 0, 90]]]))
        assert search_area(mark, 5, space).bounds[2] == pytest.approx(radius, abs=0.5)


@given(st.integers(0, 10**6))
def test_occupancy_holds_exactly_the_voxels_of_its_points(seed):
    rng = np.random.default_rng(seed)
    points, probes = rng.normal(0, 1.5, (2, 600, 3)) + rng.normal(0, 300, 3)
    space = Occupancy.union([space_of(points[:200]), space_of(points[200:])])
    filled = set(map(tuple, np.floor(points * 4)))
    assert space.holds(probes).tolist() == [tuple(voxel) in filled for voxel in np.floor(probes * 4)]
    box = np.r_[points.mean(0)[:2] - 1, points.mean(0)[:2] + 1]
    inside = ((np.floor(points[:, :2]) >= np.floor(box[:2])) & (np.floor(points[:, :2]) <= box[2:])).all(1)
    assert space.within(box).holds(points).tolist() == inside.tolist()


@pytest.mark.parametrize("density", [4, 200])
def test_a_wall_hides_an_object_but_the_object_does_not_hide_itself(density):
    rng, eyes = np.random.default_rng(4), np.array([[-30.0, 3, 30], [30, 3, 30]])
    car, wall = block(rng, 20 * density, (-2, -1, 0), (2, 1, 1.5)), block(rng, 216 * density, (6, -9, 0), (6.05, 9, 12))
    sight = Sight(space_of(np.vstack([car, wall])), car, eyes, 1.6 / density**0.5)
    assert sight.clear(eyes[0], car[:80]).all()
    assert sight.clear(eyes[1], car[:80]).mean() < 0.04


def test_the_shares_decide_between_label_ignored_region_and_nothing(tmp_path):
    shares = {"cut": (0.29, 1), "clear": (0.3, 0.3), "behind": (1, 0.29), "hidden": (1, 0)}
    views = [View(name, 0, np.array([0.0, 0, 5, 5]), *both) for name, both in shares.items()]
    image = label_photo(1, "a.jpg", tmp_path, (99, 99), views)
    assert (image.objects, len(image.boxes), len(image.ignored)) == (("clear", "cut", "behind"), 1, 2)
    assert image.shares == ((0.3, 0.3), (0.29, 1), (1, 0.29))
