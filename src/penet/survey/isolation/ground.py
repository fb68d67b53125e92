"""The level of the ground under every point: from the cloud's own ground class, or by a morphological filter.

The filter follows Pingel, Clarke and McBride's SMRF: ever wider openings of the lowest surface take away what rises
more steeply than terrain does.
"""

import numpy as np
from scipy import ndimage

from penet.core.arrays import Floats, Ints, Mask

FINEST_CELL = 0.5  # metres
WIDEST = 18.0  # metres: half the width of the largest thing that is not ground
SLOPE = 0.15  # the rise for each metre of an opening's radius that terrain may lose to it
TOLERANCE = 0.3  # metres above its level within which a point is ground, on the flat and in a dense cloud
PIT = 1.5  # metres by which a lone cell lies below those around it, if it is noise
ENOUGH = 100  # points a square metre from which the level is taken
LEAST_CLASSIFIED = 0.2  # of the cells; with fewer, the ground class is not trusted


def plan_density(points: Floats) -> float:
    """Points a square metre, where there are any. Counted in the smallest cells that hold enough of them."""
    for side in (1, 2, 4, 8):
        x, y = (((axis - axis.min()) / side).astype(int) for axis in points.T[:2])
        counts = np.bincount(x * (y.max() + 1) + y)
        if (usual := float(np.median(counts[counts > 0]))) >= 12:
            break
    return usual / side**2


def heights_above_ground(points: Floats, classified: Mask | None = None) -> tuple[Floats, Mask]:
    """Each point's height above the ground, and whether it is ground."""
    density = plan_density(points)
    cell = max(FINEST_CELL, density**-0.5)
    places = np.array([axis - axis.min() for axis in points.T[:2]]) / cell
    shape = tuple(places.max(1).astype(int) + 1)
    cells, z = places[0].astype(int) * shape[1] + places[1].astype(int), points[:, 2]
    lowest = _lowest(cells, z, shape)
    few = slice(None, None, 1 + int(density / ENOUGH))
    if classified is None or _share(cells[classified], lowest) < LEAST_CLASSIFIED:
        surface = _filled(np.where(_is_terrain(lowest, cell), lowest, np.nan))
        tolerance = TOLERANCE + cell * _steepness(surface, cell).take(cells[few])
        ground = np.abs(z[few] - _at(surface, places[:, few])) < tolerance
    else:
        ground = classified[few]
    # The lowest surface is the bottom of the ground's noise. Its level is the middle.
    with np.errstate(invalid="ignore"):
        sums, counts = (np.bincount(cells[few][ground], weights, lowest.size) for weights in (z[few][ground], None))
        level = _filled((sums / counts).reshape(shape)) if ground.any() else _filled(lowest)
    heights = z - _at(level, places)
    return heights, heights < (TOLERANCE + cell / 2 * _steepness(level, cell)).take(cells)


def _at(surface: Floats, places: Floats) -> Floats:
    return np.asarray(ndimage.map_coordinates(surface, places - 0.5, order=1, mode="nearest"))


def _lowest(cells: Ints, z: Floats, shape: tuple[int, ...]) -> Floats:
    lowest = np.full(np.prod(shape), np.inf)
    np.minimum.at(lowest, cells, np.ascontiguousarray(z))
    return np.where(np.isinf(lowest), np.nan, lowest).reshape(shape)


def _share(cells: Ints, lowest: Floats) -> float:
    return np.count_nonzero(np.bincount(cells)) / np.count_nonzero(~np.isnan(lowest))


def _steepness(surface: Floats, cell: float) -> Floats:
    return np.asarray(ndimage.morphological_gradient(surface, 3, mode="nearest") / (2 * cell)).clip(max=1.5)


def _nearest(surface: Floats) -> Floats:
    indices = ndimage.distance_transform_edt(np.isnan(surface), return_distances=False, return_indices=True)
    return np.asarray(surface[tuple(indices)])


def _filled(surface: Floats) -> Floats:
    """Gaps take the nearest value, and then relax towards a membrane."""
    gaps, surface = np.isnan(surface), _nearest(surface)
    for _ in range(8):
        surface = np.where(gaps, ndimage.uniform_filter(surface, 3, mode="nearest"), surface)
    return surface


def _is_terrain(lowest: Floats, cell: float) -> Mask:
    pits = lowest < ndimage.rank_filter(np.nan_to_num(lowest, nan=np.inf), 2, 7, mode="mirror") - PIT
    pits &= ~pits.all(where=~np.isnan(lowest))
    steps = int(min(WIDEST / cell, max(lowest.shape) / 2))
    # Without a level rim, the openings would wear down a slope from its upper edge.
    surface = np.pad(_nearest(np.where(pits, np.nan, lowest)), steps, "edge")
    raised, eroded = np.zeros(surface.shape, bool), surface
    for radius in range(1, steps + 1):
        eroded = ndimage.minimum_filter(eroded, 3, mode="nearest")
        opened = ndimage.maximum_filter(eroded, 2 * radius + 1, mode="nearest")
        raised |= surface - opened > max(SLOPE * radius * cell, TOLERANCE / 2)
        surface = opened
    return np.asarray(~raised[steps : steps + lowest.shape[0], steps : steps + lowest.shape[1]] & ~pits)
