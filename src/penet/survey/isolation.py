"""From the points around a mark to the points of its object."""

from typing import Any

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.survey import filters
from penet.survey.marks import Mark
from penet.survey.voxels import cubes, thinned
from penet.survey.wires import on_wires

MARGIN = 2.0  # metres read beyond a mark's area: ground for the cloth, and what leads into the area from outside
FINEST = 0.05  # metres; denser clouds are thinned to this
LEAST_POINTS = 8
CLOTH_TOLERANCE = 0.5  # metres from the cloth within which a point is ground
GROUND = 0.3  # the same from the ground's own level
LOW = 1.0  # metres above the ground: grass, shrubs, and the foot of what stands there
MARK_ERROR = 1.0  # metres by which a point may miss its mast
MAST_RADIUS = 0.4
LEAST_MAST = 3.0  # metres; under a lower object, a point marks its middle and not a mast
CLUTTER_PACE = 3.0  # how much faster clutter claims connected points than the mast does


class NotFound(Exception):
    """There is no object at this mark. The message says why."""


def area_of(mark: Mark, radius: float) -> Any:
    return mark.shape.buffer(radius) if mark.is_point else mark.shape


def paper_steps(points: Floats, mark: Mark, radius: float) -> Floats:
    """Clip, remove the ground, remove outliers. Wires and vegetation in the area stay."""
    points = _enough(points, "the cloud has no points here")
    points = points[~filters.on_ground(points, CLOTH_TOLERANCE) & _within(area_of(mark, radius), points)]
    points = _enough(thinned(points, FINEST / 5), "nothing stands above the ground")
    points = _enough(points[filters.statistical_inliers(points)], "only noise stands above the ground")
    points = points[filters.radius_inliers(points, filters.REACH * filters.spacing(points))]
    return _enough(points, "only noise stands above the ground")


def isolate(points: Floats, mark: Mark, radius: float) -> Floats:
    """The paper's steps, then the cleaning that its authors did by hand. Distances follow the point spacing."""
    points = _enough(thinned(points, FINEST), "the cloud has no points here")
    link = max(0.45, filters.REACH * filters.spacing(points))
    # The radius filter alone, and first: the statistical one eats sparse masts, and low noise would hold the cloth.
    first, cube = cubes(points, link / 2)
    points = _enough(points[filters.radius_inliers(points[first], link)[cube]], "the cloud has only noise here")
    heights = _heights(points)
    points, heights = _enough(points[heights > GROUND], "nothing stands above the ground"), heights[heights > GROUND]
    area = area_of(mark, radius)
    solid = ~on_wires(points, ~_within(area.buffer(MARGIN / 4), points))
    points, heights, inside = points[solid], heights[solid], _within(area, points[solid])
    _enough(points[inside], "nothing stands above the ground")
    if mark.is_point:
        keep = _at_point(points, heights, inside, link, mark)
    else:
        keep = _in_polygon(points, heights, inside, link)
    return _with_foot(_enough(points[keep], "nothing stands at the mark"), heights[keep])


def _enough(points: Floats, cause: str) -> Floats:
    if len(points) < LEAST_POINTS:
        raise NotFound(cause)
    return points


def _within(area: Any, points: Floats) -> Mask:
    return np.asarray(shapely.contains_xy(area, points[:, 0], points[:, 1]))


def _heights(points: Floats) -> Floats:
    """Above the middle of the ground's points nearby: the cloth itself rests on the bottom of their noise."""
    coarse = thinned(points, GROUND / 2)
    ground = _enough(coarse[filters.on_ground(coarse, CLOTH_TOLERANCE)], "the cloud has no ground here")
    tree = KDTree(ground[:, :2])
    level = np.median(ground[tree.query(ground[:, :2], min(24, len(ground)))[1], 2], axis=1)
    return np.asarray(points[:, 2] - level[tree.query(points[:, :2])[1]])


def _links(points: Floats, link: float) -> Any:
    """A graph of the points within `link` of each other. Dense parts are joined through a thinned copy."""
    hubs, cube = cubes(points, link / 3)
    pairs = hubs[KDTree(points[hubs]).query_pairs(link, output_type="ndarray")]
    a, b = np.vstack([pairs, np.column_stack([np.arange(len(points)), hubs[cube]])]).T
    return coo_array((np.linalg.norm(points[a] - points[b], axis=1) + 1e-6, (a, b)), (len(points),) * 2).tocsr()


def _in_polygon(points: Floats, heights: Floats, inside: Mask, link: float) -> Ints:
    """The large connected parts that stand on the ground: not a neighbour's edge, nor an overhanging branch."""
    members = np.flatnonzero(inside)[filters.statistical_inliers(points[inside])]
    parts = connected_components(_links(points[members], link), directed=False)[1]
    sizes, standing = np.bincount(parts), np.bincount(parts, heights[members] < LOW) > 0
    large = sizes >= 0.15 * sizes.max()
    return np.asarray(members[(large & standing if (large & standing).any() else large)[parts]])


def _at_point(points: Floats, heights: Floats, inside: Mask, link: float, mark: Mark) -> Ints:
    """What hangs together with the mast more closely than with the area's rim or with low growth."""
    axis, top = _find_mast(points, heights, np.array(mark.shape.coords[0]))
    away = np.linalg.norm(points[:, :2] - axis, axis=1)
    core = (away < MAST_RADIUS) & (heights <= top)
    if not core.any():
        return np.flatnonzero(core)
    graph = _links(points, link)
    clutter = ~inside | ((heights < LOW) & (away > 2 * MAST_RADIUS) & (top >= LEAST_MAST))
    to_core, to_clutter = (
        dijkstra(graph, directed=False, indices=np.flatnonzero(seeds), min_only=True) for seeds in (core, clutter)
    )
    return np.flatnonzero(inside & (CLUTTER_PACE * to_core < to_clutter))


def _find_mast(points: Floats, heights: Floats, mark: Floats) -> tuple[Floats, float]:
    """The upright line near the mark that has points at the most heights, and how high they go without a break."""
    close = np.linalg.norm(points[:, :2] - mark, axis=1) < MARK_ERROR + MAST_RADIUS
    plan, levels = points[close, :2], np.ceil(heights[close] * 2) / 2
    offsets = np.mgrid[-MARK_ERROR : MARK_ERROR + 0.01 : 0.2, -MARK_ERROR : MARK_ERROR + 0.01 : 0.2].reshape(2, -1).T
    columns = [np.linalg.norm(plan - mark - offset, axis=1) < MAST_RADIUS for offset in offsets]
    runs = [_unbroken(levels[column]) for column in columns]
    best = int(np.argmax([len(run) for run in runs] - 2 * np.linalg.norm(offsets, axis=1)))
    return (np.median(plan[columns[best]], axis=0), float(runs[best][-1])) if len(runs[best]) else (mark, 0.0)


def _unbroken(levels: Floats) -> Floats:
    """The distinct levels up to the first wide gap. High on a thin mast, wider gaps are normal."""
    steps = np.unique(levels)
    wide = np.diff(steps) > np.clip(steps[:-1], LEAST_MAST / 2, LEAST_MAST)
    return steps[: 1 + wide.argmax()] if wide.any() else steps


def _with_foot(points: Floats, heights: Floats) -> Floats:
    """Carry the lowest points down to the ground: the ground filter cut off what was below them."""
    lowest = (heights < heights.min() + GROUND) & (heights < LEAST_MAST)
    return np.vstack([points, points[lowest] - np.outer(heights[lowest], [0, 0, 1])])
