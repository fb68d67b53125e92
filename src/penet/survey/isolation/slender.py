"""Objects made of masts, arms and lattice: poles, gates and pylons."""

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import cubes, spacing, thinned, tree_of
from penet.survey.isolation import poles, wires
from penet.survey.isolation.finishing import CUT, finished, is_cut
from penet.survey.isolation.links import Links
from penet.survey.isolation.raised import FINEST_CELL, Raised, bulky
from penet.survey.isolation.sites import MARGIN, Isolated, Site, enough, within

FRINGE = 1.3  # links from a crown within which points are its leaves
ARM, HEAD = 1.4, 2.5  # a wire this near to the top metres of a mast is held by an arm, even by an unscanned one
LOW = 1.0  # metres above the ground: grass and shrubs
UNDERGROWTH = 2.5  # up to here, a mast is no wider than it is just above
TOLL = 8.0  # what a step along the wires costs the object, in steps across them


def structure(raised: Raised, site: Site, core: Mask, is_pole: bool = False) -> Isolated:
    """The points that hang together with the `core`, and not by way of a wire, a crown or the undergrowth."""
    # Thin members are hit by far fewer points than the ground is, so their own spacing counts too.
    sparseness = spacing(enough(raised.points[core], "nothing stands at the mark"))
    lonely = _lonely(raised, max(0.25, 6 * sparseness, 2 * raised.spacing))
    top = float(raised.heights[core & ~lonely].max(initial=0))
    core = core & (raised.heights <= top)  # a sparse mast's own points are lonely too, but none above its top
    enough(raised.points[core], "only noise stands at the mark")
    link = max(raised.link, 4.5 * sparseness, 0.045 * top)
    tube = max(0.12, 3 * raised.noise, 1.3 * sparseness)
    wanted = core | ((raised.heights > LOW) & ~lonely)
    raised, core = raised[wanted], core[wanted]
    thin = raised.points[~raised.bulky]
    outside = ~within(site.area.buffer(MARGIN / 4), thin)
    lines, course = wires.find_wires(thin, outside, tube, above=float(raised.points[core, 2].max()) - top / 2)
    wire = wires.on_wires(raised.points, lines, tube)
    # A wire may pass over a mast. It is the top only of one that is scanned with wide gaps.
    levels = np.sort(raised.heights[core & ~wire])
    if len(levels) > 1:
        core = core & (raised.heights <= levels[-1] + max(link, 5 * np.diff(levels).max()))
    wire &= ~core

    dense = np.zeros(len(raised), bool)
    dense[~wire] = bulky(raised.points[~wire], max(FINEST_CELL, 0.5 * link))
    clearance = _clearance(raised.points, dense, link)
    core = core & (raised.heights <= _top(raised.heights[core], clearance[core] > raised.link, 2 * link))
    is_top_hidden = clearance[core][raised.heights[core].argmax()] < raised.link
    touched = _share_of_height(raised.heights, core & (clearance < raised.link), core)
    free = core | wire | (clearance > FRINGE * raised.link)
    free[free] = _connected(raised[free], core[free], clearance[free], link, site, course)
    kept = free & ~wire
    kept[kept] = _above_undergrowth(raised[kept], link)
    if course is not None and len(wires.attachments(raised.points[kept], lines, ARM)):
        span = raised.points[core] @ course  # arms run across the wires that they hold, not along them
        kept &= np.abs(raised.points @ course - (span.min() + span.max()) / 2) < np.ptp(span) / 2 + max(1, link)
    pole = (
        poles.pole_of(raised, site, core, kept, wire)
        if is_pole
        else poles.Pole(kept, np.zeros((0, 3)), {CUT: 0.6 if is_cut(raised[kept], site) else 1}, False)
    )
    found = raised[pole.kept]
    head = np.linspace(0, (0, 0, -HEAD), 6) + raised.points[core][raised.heights[core].argmax()]
    tips = [pole.beyond, wires.attachments(found.points, lines, tube + link / 2)]
    if not pole.is_well_scanned:
        tips.append(wires.attachments(head, lines, ARM, tube + link / 2))
    doubts = pole.doubts | {"touches vegetation": min(1 - 0.4 * touched * (touched > 0.1), 0.7 if is_top_hidden else 1)}
    return finished(found, doubts, np.vstack(tips))


def _top(heights: Floats, is_clear: Mask, gap: float) -> float:
    """Above a `gap`, a mast goes on only if it comes out into the open. Otherwise those points are leaves."""
    if not is_clear.any():
        return float(heights.max())
    levels = np.sort(heights[heights >= heights[is_clear].max()])
    return float(levels[np.r_[np.diff(levels) > gap, True].argmax()])


def _share_of_height(heights: Floats, part: Mask, whole: Mask) -> float:
    part = part & (heights > UNDERGROWTH)
    return len(np.unique(heights[part].round())) / len(np.unique(heights[whole].round()))


def _clearance(points: Floats, dense: Mask, link: float) -> Floats:
    """How far each point is from anything bulky, up to a few links."""
    clearance = np.where(dense, 0, np.inf)
    if dense.any():
        first, cube = cubes(points[~dense], link / 3)
        tree = tree_of(thinned(points[dense], link / 2))
        clearance[~dense] = tree.query(points[~dense][first], distance_upper_bound=4 * link)[0][cube]
    return clearance


def _connected(raised: Raised, core: Mask, clearance: Floats, link: float, site: Site, course: Floats | None) -> Mask:
    """Around a point, what comes from outside claims its share: above all along the `course` of the wires."""
    links = Links(raised.points, link)
    parts = links.parts()
    # An arm whose root is in a crown: near the core, well out in the open, and clear of the ground.
    away = tree_of(raised.points[core]).query(raised.points, distance_upper_bound=4 * link)[0]
    tests = (np.isfinite(away), clearance > 3 * link, np.isfinite(clearance), raised.heights < UNDERGROWTH, core)
    near, in_the_open, from_crown, low, joined = (np.bincount(parts, test) > 0 for test in tests)
    roots = (near & in_the_open & from_crown & ~low & ~joined)[parts] & np.isfinite(away) & np.isfinite(clearance)
    rivals = ~raised.inside & isinstance(site.shape, shapely.Point)
    along = 0.3 if course is None else links.alignment(course)
    own, other = links.distances(core | roots, 1 + TOLL * along), links.distances(rivals, 1 + TOLL * (1 - along) / 3)
    return np.asarray(raised.inside & (own < other))


def _lonely(raised: Raised, reach: float) -> Mask:
    """The points with fewer than two others within `reach`. Those in a crown go anyway, and are many."""
    lonely = ~raised.bulky
    thin = raised.points[lonely]
    lonely[lonely] = np.isinf(tree_of(thin).query(thin, [3], distance_upper_bound=reach)[0][:, 0])
    return lonely


def _above_undergrowth(found: Raised, link: float) -> Mask:
    """Low points stay only below the part just above them."""
    low = found.heights < UNDERGROWTH
    above = ~low & (found.heights < 2 * UNDERGROWTH)
    if low.any() and above.any():
        low[low] = tree_of(found.points[above, :2]).query(found.points[low, :2])[0] > link / 4
        return ~low
    return np.ones(len(found), bool)
