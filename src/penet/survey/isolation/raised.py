"""What stands above the ground at a site, with what each later step needs to know about every point."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.clouds.voxels import cubes
from penet.survey.isolation.ground import heights_above_ground, plan_density
from penet.survey.isolation.sites import Site, enough, within

FINEST = 0.08  # metres; denser clouds are thinned to this
SHORTEST_LINK = 0.45
WORST_NOISE = 0.15
FINEST_CELL = 0.3
WINDOW, FILLED = 5, 0.66  # a bulky body fills this share of a square of this many cells, seen from above


@dataclass(frozen=True, eq=False)
class Raised:
    points: Floats
    heights: Floats  # above the ground
    inside: Mask  # the mark's area
    bulky: Mask  # part of a crown, bush, roof or vehicle, as opposed to a mast, arm or lattice
    spacing: float  # of the cloud, seen from above
    noise: float  # the cloud's error, as a standard deviation

    def __getitem__(self, which: Mask | Ints) -> Raised:
        columns = {name: getattr(self, name)[which] for name in ("points", "heights", "inside", "bulky")}
        return replace(self, **columns)

    def __len__(self) -> int:
        return len(self.heights)

    @property
    def link(self) -> float:
        """The distance within which the points of one surface hang together."""
        return max(SHORTEST_LINK, 3 * self.spacing)


def raised_at(site: Site) -> Raised:
    spacing = max(FINEST / 2, plan_density(site.points) ** -0.5)
    heights, on_ground = heights_above_ground(site.points, site.ground)
    above = np.flatnonzero(~on_ground)
    above = above[cubes(site.points[above], FINEST)[0]]
    points = site.points[above]
    inside = within(site.area, points)
    enough(points[inside], "nothing stands above the ground")
    level = np.flatnonzero(on_ground)[:: 1 + int(spacing**-2 / 60)]
    noise = _noise(site.points[level, :2], heights[level])
    return Raised(points, heights[above], inside, bulky(points, max(FINEST_CELL, 1.8 * spacing)), spacing, noise)


def _noise(plan: Floats, heights: Floats) -> float:
    """The scatter of the ground where it is smoothest: elsewhere, grass adds to the cloud's error."""
    cell = cubes(plan, 1.0)[1]
    counts = np.bincount(cell)
    variances = np.bincount(cell, heights**2) / counts - (np.bincount(cell, heights) / counts) ** 2
    variances = variances[counts >= 8].clip(min=0)
    return min(float(np.quantile(variances, 0.1)) ** 0.5, WORST_NOISE) if len(variances) else 0


def bulky(points: Floats, cell: float) -> Mask:
    """Which points lie where a slab a few cells thick covers most of the ground around them."""
    cells = ((points - points.min(0)) / (cell, cell, 2 * cell)).astype(int)
    # Empty slabs are left out, so that noise far above costs nothing.
    slabs = np.unique(np.r_[np.flatnonzero(np.bincount(cells[:, 2])), np.flatnonzero(np.bincount(cells[:, 2])) + 1])
    index = (cells[:, 0], cells[:, 1], np.searchsorted(slabs, cells[:, 2]))
    filled = np.zeros([axis.max() + 1 for axis in index], np.uint8)
    filled[index] = 255
    share = ndimage.uniform_filter(ndimage.maximum_filter1d(filled, 3), (WINDOW, WINDOW, 1), mode="constant")
    return np.asarray(share[index] > 255 * FILLED)
