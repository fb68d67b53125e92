"""`method=auto`: the cleaning that the paper's authors did by hand. Distances follow the cloud's own spacing."""

from contextlib import suppress

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import cubes, tree_of
from penet.survey.isolation import compact, slender, surfaces
from penet.survey.isolation.finishing import CUT
from penet.survey.isolation.raised import Raised, raised_at
from penet.survey.isolation.sites import MARGIN, Flat, Isolated, NotFound, Site, enough, within

MARK_ERROR = 1.0  # metres by which a point may miss its mast
MAST_RADIUS = 0.4
LEVEL = 0.5  # metres; heights are counted in these steps
LEAST_MAST = 2.0  # metres of a mast that are clear of bulky things
TOWER = 20.0  # metres; anything as high may stand on legs around its mark
WIDE = 0.2  # of the area around a point, that a body covers which may go on beyond it
LEAST_ROOF = 2.0  # metres; anything lower that fills that area is terrain
LOW_ROOF = 5.0
CROWN = 3.0  # metres around a trunk over which its crown is evenly spread
LEAST_COVER = 0.3  # of its polygon that a compact object covers


def isolate(site: Site) -> Isolated:
    is_point = isinstance(site.shape, shapely.Point)
    if not is_point and surfaces.plane_under(site) is not None:
        raise Flat("nothing stands at the mark")
    try:
        found = (_at_point if is_point else _in_polygon)(raised_at(site), site)
    except NotFound as error:
        if surfaces.has_hole(site):
            raise NotFound(surfaces.HOLE) from None
        if is_point and (wide := _wide(site, LEAST_ROOF)):
            return wide
        raise (NotFound if is_point else Flat)(*error.args) from None
    is_wide = CUT in found.doubts and len(cubes(found.points[:, :2], 0.5)[0]) * 0.25 > WIDE * site.area.area
    return (is_wide and _wide(site, 0)) or found


def _wide(site: Site, least_height: float) -> Isolated | None:
    """A body that is wider than the area around its point, from the coarse cloud. None unless it ends within reach."""
    area = site.shape.buffer(site.reach - MARGIN)
    points = site.beyond(area.buffer(MARGIN))
    with suppress(NotFound):
        wider = Site(enough(points, ""), site.shape, area, neighbours=site.neighbours)
        raised = raised_at(wider)
        middle = within(site.shape.buffer(raised.link), raised.points) & raised.bulky
        if (
            middle.any()
            and raised.heights[middle].min() >= least_height
            and not _is_overhead(site, raised.points[middle])
        ):
            found = _compact(raised, wider, middle)
            return None if CUT in found.doubts else found
    return None


def _is_overhead(site: Site, points: Floats) -> bool:
    """Whether the cloud has a floor at the mark, well below these points."""
    below = site.points[within(site.shape.buffer(0.5), site.points), 2]
    return bool(len(below) and np.median(below) < points[:, 2].min() - 1)


def _at_point(raised: Raised, site: Site) -> Isolated:
    away = np.linalg.norm(raised.points[:, :2] - site.shape.coords[0], axis=1)
    tower = (away < 3) & ~raised.bulky
    levels = _run(raised.heights[tower], longest=True)
    if len(levels) and levels[-1] > TOWER and len(levels) * LEVEL > 0.6 * levels[-1]:
        return slender.structure(raised, site, tower & (raised.heights <= levels[-1]) & (away < 0.05 * levels[-1]))
    mast = _find_mast(raised, np.array(site.shape.coords[0]))
    # The rim of a bulky thing is thin too, but no higher than the thing itself.
    solid = _run(raised.heights[raised.bulky & (away < MAST_RADIUS)])
    on_solid = len(solid) and raised.heights[mast].max(initial=0) < solid[-1] + LEVEL
    clear = raised.heights[mast & ~raised.bulky]
    if len(_levels(clear)) * LEVEL >= LEAST_MAST and not (on_solid and _is_body(raised, mast, solid)):
        return slender.structure(raised, site, mast, is_pole=True)
    return _compact(raised, site, away < max(0.6, raised.link))


def _is_body(raised: Raised, mast: Mask, levels: Floats) -> bool:
    """Whether the bulk at these levels is the object: a low roof, or a crown that has the mast for its trunk."""
    if levels[-1] < LOW_ROOF:
        return True
    offsets = raised.points[:, :2] - raised.points[mast, :2].mean(0)
    near = np.hypot(*offsets.T) < CROWN
    crown = offsets[near & raised.bulky & (raised.heights >= levels[0] - LEVEL) & (raised.heights <= levels[-1])]
    crown = crown[cubes(crown, raised.link)[0]]
    return bool(np.linalg.norm(crown.mean(0)) < 0.3 * np.linalg.norm(crown, axis=1).mean())


def _in_polygon(raised: Raised, site: Site) -> Isolated:
    middle = within(site.shape.buffer(-0.3 * site.shape.area / site.shape.length), raised.points)
    levels = _run(raised.heights[middle & raised.bulky])
    solid = middle & raised.bulky & (raised.heights <= levels.max(initial=0))
    cell = raised.link
    cover = len(cubes(raised.points[solid, :2], cell)[0]) * cell**2 / site.shape.area
    thin = raised.inside & ~raised.bulky
    thin[thin] = _legs(raised[thin])
    if not thin.any() or (cover > LEAST_COVER and levels[0] < 2.5):
        return _compact(raised, site, middle)
    return slender.structure(raised, site, thin)


def _compact(raised: Raised, site: Site, middle: Mask) -> Isolated:
    levels = _run(raised.heights[middle])
    if not len(levels):
        raise NotFound("nothing stands at the mark")
    middle = middle & (raised.heights <= levels[-1])
    return compact.body(raised, site, middle, float(np.quantile(raised.heights[middle], 0.98)))


def _levels(heights: Floats) -> Floats:
    return np.unique(np.ceil(heights / LEVEL) * LEVEL)


def _run(heights: Floats, longest: bool = False) -> Floats:
    """The levels of the lowest, or else the longest, stretch with no wide gap. High up, wider gaps are normal."""
    levels = _levels(heights)
    runs = np.split(levels, np.flatnonzero(np.diff(levels) > np.clip(levels[:-1] / 2, 1.5, 3)) + 1)
    return max(runs, key=len) if longest else runs[0]


def _find_mast(raised: Raised, mark: Floats) -> Mask:
    """The points on the upright line near the mark that has points at the most heights."""
    close = np.flatnonzero(np.linalg.norm(raised.points[:, :2] - mark, axis=1) < MARK_ERROR + MAST_RADIUS)
    mast = np.zeros(len(raised), bool)
    if not len(close):
        return mast
    plan, levels = raised.points[close, :2], np.ceil(raised.heights[close] / LEVEL).astype(int)
    steps = np.arange(-MARK_ERROR, MARK_ERROR + 0.01, 0.1)
    offsets = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    spots, hits = (
        tree_of(mark + offsets).sparse_distance_matrix(tree_of(plan), MAST_RADIUS, output_type="coo_matrix").coords
    )
    worth = np.zeros((len(offsets), levels.max() + 1))
    np.maximum.at(worth, (spots, levels[hits]), np.where(raised.bulky[close][hits], 0.3, 1))
    best = np.argmax(worth.sum(1) - 2 * np.linalg.norm(offsets, axis=1))
    column = close[hits[spots == best]]
    if len(column):
        thin = raised.points[column[~raised.bulky[column]] if not raised.bulky[column].all() else column, :2]
        axis = np.median(thin, axis=0)
        radius = min(1.25 * np.median(np.linalg.norm(thin - axis, axis=1)) + 0.03, MAST_RADIUS)
        away = np.linalg.norm(raised.points[:, :2] - axis, axis=1)
        mast = away < MAST_RADIUS
        run = _run(raised.heights[mast], longest=True)
        clear = _levels(raised.heights[mast & ~raised.bulky & (raised.heights <= run.max(initial=0))])
        mast &= raised.heights <= clear.max(initial=0)
        # The innermost points of each level follow a mast that leans, and leave out the wires and leaves beside it.
        level = np.ceil(raised.heights[mast] / LEVEL).astype(int)
        innermost = np.full(level.max(initial=0) + 1, np.inf)
        np.minimum.at(innermost, level, away[mast])
        mast[mast] = away[mast] <= np.maximum(radius, innermost[level])
    return mast


def _legs(raised: Raised) -> Mask:
    """The points in upright columns."""
    column = cubes(raised.points[:, :2], 2 * MAST_RADIUS)[1]
    first = cubes(np.column_stack([column, raised.heights / LEVEL]), 1)[0]
    return np.asarray(
        np.bincount(column[first])[column]
        >= max(LEAST_MAST / LEVEL + 1, 0.5 * np.bincount(column[first]).max(initial=0))
    )
