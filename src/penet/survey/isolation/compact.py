"""Objects that are about as wide as they are high, such as cars and cabinets."""

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import cubes, tree_of
from penet.survey.isolation import surfaces
from penet.survey.isolation.finishing import CUT, finished, is_cut
from penet.survey.isolation.links import Links
from penet.survey.isolation.raised import Raised
from penet.survey.isolation.sites import Isolated, NotFound, Site, enough, within

# Shares of its height above which an object may be clear of the kerbs, hedges and haze that join it to the next.
UPPER = (0.55, 0.7, 0.85)
OVERHEAD = 2.5  # metres
TUFT = 0.5
# Shares of its place, holes included, that the cloud shows:
REMNANT = 0.25
WHOLE = 0.75


def body(raised: Raised, site: Site, middle: Mask, top: float) -> Isolated:
    """`middle` are points that surely belong to it, and `top` is how high they go."""
    wanted = (raised.heights <= top + raised.link) & within(site.area.buffer(2 * raised.link), raised.points)
    wanted[wanted] = _dense(raised.points[wanted], middle[wanted])
    raised, middle = raised[wanted], middle[wanted]
    enough(raised.points, "nothing stands at the mark")
    allowed, is_point = raised.inside, isinstance(site.shape, shapely.Point)
    if site.neighbours and is_point:
        marks = shapely.get_coordinates(shapely.centroid([site.shape, *site.neighbours]))
        allowed = allowed & (tree_of(marks).query(raised.points[:, :2])[1] == 0)
    for share in UPPER:
        upper = raised.heights > share * top
        own = _parts_at(raised, upper, middle)
        merged = (own & ~allowed).sum() / max(1, int(own.sum()))
        if merged < 0.02 or not is_point:  # a polygon itself says where to cut
            break
    own &= allowed
    links = Links(raised.points, raised.link)
    reach = np.minimum(links.distances(upper & ~own), max(1.2 * top, 2 * raised.link))
    found = raised[allowed & (links.distances(own) <= reach)]
    enough(found.points, "nothing stands at the mark")
    if not is_point and _is_stray(found, site, merged):
        raise NotFound("nothing stands at the mark")
    shown = surfaces.share_shown(site, found.points)
    if shown < REMNANT:
        raise NotFound(surfaces.HOLE)
    doubts = {
        CUT: 0.6 if is_cut(found, site) else 1,
        "touches vegetation or a neighbour": 1 - 0.6 * merged if merged > 0.1 else 1,
        "the cloud has holes in it": shown if shown < WHOLE else 1,
    }
    return finished(found, doubts)


def _is_stray(found: Raised, site: Site, merged: float) -> bool:
    """Whether it is only what passes over a polygon, such as a crown or a wire, or a tuft of grass in it."""
    is_slight = len(cubes(found.points[:, :2], found.link)[0]) * found.link**2 < 0.25 * site.shape.area
    if found.heights.min() > OVERHEAD:
        return is_slight or merged > 0.6
    return bool(is_slight and found.heights.max() < TUFT)


def _parts_at(raised: Raised, among: Mask, middle: Mask) -> Mask:
    """The connected parts that make up the middle."""
    parts = Links(raised.points[among], 0.7 * raised.link).parts()
    seen, own = np.bincount(parts, middle[among]), np.zeros(len(raised), bool)
    own[among] = (seen >= max(1, 0.15 * seen.max(initial=0)))[parts]
    return own


def _dense(points: Floats, middle: Mask) -> Mask:
    """Not the haze that dense matching leaves around a surface: points far sparser than those in the middle."""
    first, cube = cubes(points, 0.1)
    reach = tree_of(points).query(points[first], [min(12, len(points))])[0][cube, 0]
    return np.asarray(reach <= 1.6 * np.median(reach[middle] if middle.any() else reach))
