"""What the cloud shows where no object stands: a bare surface, or the hole that dense matching leaves at a crown."""

import numpy as np
import shapely
from scipy import ndimage

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.isolation.ground import plan_density
from penet.survey.isolation.sites import LEAST_POINTS, Site, within

HOLE = "the cloud has a hole at the mark"
RIM = 0.6  # metres around a polygon over which its surface must go on
SMOOTH = 0.15  # metres from their plane within which points are of one surface
FINEST_CELL = 0.2
LARGEST_HOLE = 0.2  # of a polygon that is bare


class _Plan:
    """The cells of a site that hold no point, seen from above. Hardly any is empty by chance."""

    def __init__(self, site: Site) -> None:
        self.cell = max(FINEST_CELL, 2 * plan_density(site.points) ** -0.5)
        x1, y1, x2, y2 = site.area.bounds
        self._corner = np.array([x1, y1])
        self._shape = (int((x2 - x1) / self.cell) + 1, int((y2 - y1) / self.cell) + 1)
        self.middles = (np.indices(self._shape).reshape(2, -1).T + 0.5) * self.cell + self._corner
        self.inside = within(site.area, self.middles).reshape(self._shape)
        self.empty = self.inside & ~self.under(site.points)

    def under(self, points: Floats) -> Mask:
        x, y = (np.floor((points[:, axis] - self._corner[axis]) / self.cell).astype(int) for axis in (0, 1))
        on_grid = (x >= 0) & (x < self._shape[0]) & (y >= 0) & (y < self._shape[1])
        filled = np.zeros(self._shape, bool)
        filled[x[on_grid], y[on_grid]] = True
        return filled

    def holes_at(self, cells: Mask) -> Mask:
        """The holes that these cells lie in or beside."""
        holes: Ints = ndimage.label(self.empty)[0]
        return self.empty & np.isin(holes, holes[ndimage.binary_dilation(cells)])


def hole_at(site: Site) -> Floats:
    """(N, 2) places in the hole at a point, as far as its area reaches."""
    plan = _Plan(site)
    return np.asarray(plan.middles[plan.holes_at(plan.under(shapely.get_coordinates(site.shape))).ravel()])


def has_hole(site: Site) -> bool:
    if isinstance(site.shape, shapely.Point):
        return len(hole_at(site)) > 3
    plan = _Plan(site)
    return bool(
        plan.empty.sum() > max(1, LARGEST_HOLE * plan.inside.sum())
        or not within(site.shape.buffer(plan.cell), site.points).any()
    )


def share_shown(site: Site, points: Floats) -> float:
    """The share that an object's points cover of their own place and of the holes in and around it.

    A hole that runs out of the area is a scanner's shadow or the cloud's edge, and does not count.
    """
    plan = _Plan(site)
    if isinstance(site.shape, shapely.Point):
        plan.empty &= ~plan.holes_at(plan.inside & ~ndimage.binary_erosion(plan.inside))
    own = plan.under(points)
    return int(own.sum()) / max(1, int((own | plan.holes_at(own)).sum()))


def plane_under(site: Site) -> Floats | None:
    """If a polygon lies on a plane that goes on around it, such as a roof: its slopes, and its level at the middle."""
    points = site.points[within(site.shape.buffer(RIM), site.points)]
    points = points[:: 1 + len(points) // 5000]
    if len(points) < LEAST_POINTS:
        return None
    terms = np.column_stack([points[:, :2] - site.shape.centroid.coords[0], np.ones(len(points))])
    plane = np.linalg.lstsq(terms, points[:, 2])[0]
    is_smooth = np.quantile(np.abs(terms @ plane - points[:, 2]), 0.995) < SMOOTH
    return plane if is_smooth and not has_hole(site) else None
