"""Objects that are about as wide as they are high, such as cars and cabinets."""

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import cubes, tree_of
from penet.survey.isolation.finishing import finished
from penet.survey.isolation.links import Links
from penet.survey.isolation.raised import Raised
from penet.survey.isolation.sites import Isolated, Site, enough, within

# Shares of its height above which an object may be clear of the kerbs, hedges and haze that join it to the next.
UPPER = (0.55, 0.7, 0.85)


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
    return finished(raised[allowed & (links.distances(own) <= reach)], site, touched=merged)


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
