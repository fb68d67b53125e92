"""Where a map's tiles are: every object is whole in one, and no two parts of the split share a pixel."""

from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import areas, grown, intersection, sides
from penet.core.pixels import whole_pixels
from penet.detection.chips import grid
from penet.survey.orthomosaic.division import Division

CONTEXT = 1 / 8  # of a tile: the least overlap, and the margin around an object that needs a tile of its own
LARGEST_GROWN = 4096  # pixels, for a tile that is enlarged to suit the objects


def tile_side(xyxy: Floats, wanted: int) -> int:
    """As `wanted`, unless such tiles would mostly show pieces of objects."""
    large = float(np.quantile(sides(xyxy).max(1), 0.9))
    return wanted if large <= wanted else max(wanted, min(int(2 * large), LARGEST_GROWN))


def lay_out(xyxy: Floats, division: Division, area: Any, side: int) -> tuple[Floats, Ints]:
    """The windows from the top of the map down, and the part of each. `xyxy` are in whole pixels."""
    lengths = sides(xyxy).max(1)
    overlap = int(lengths[lengths <= side // 2].max(initial=CONTEXT * side))
    grids = [_grid_over(area, strip, side, overlap) for strip in division.clear_of_others(xyxy)]
    windows = np.vstack(grids)
    parts = np.repeat(np.arange(len(grids)), list(map(len, grids)))
    # Left are the largest objects, and those on or beside a cut.
    left = np.flatnonzero(~are_whole(xyxy, windows))
    for position, index in enumerate(left):
        box = xyxy[index]
        part = division.parts[index]
        if (intersection(box, windows[parts == part]) == areas(box)).any():
            continue
        waiting = left[position + 1 :]
        waiting = xyxy[waiting[division.parts[waiting] != part]]
        obstacles = np.vstack([windows[parts != part], waiting[intersection(box, waiting) == 0]])
        if (window := _around(box, side, area, obstacles)) is not None:
            windows = np.vstack([windows, window])
            parts = np.append(parts, part)
    order = np.lexsort([windows[:, 0], windows[:, 1]])
    return windows[order], parts[order]


def are_whole(xyxy: Floats, windows: Floats) -> Mask:
    inside = shapely.STRtree(shapely.box(*xyxy.T)).query(shapely.box(*windows.T), "covers")[1]
    return np.isin(np.arange(len(xyxy)), inside)


def _grid_over(area: Any, strip: Floats, side: int, overlap: int) -> Floats:
    """Windows that cover the area within `strip`, each cut down to what it shows of it."""
    if not areas(strip) or not (own := shapely.clip_by_rect(area, *strip)).area:
        return np.zeros((0, 4))
    x1, y1, x2, y2 = whole_pixels(shapely.bounds(own)).astype(int).tolist()
    windows = grid((x2 - x1, y2 - y1), side, overlap) + np.tile([x1, y1], 2)
    shown = np.array([shapely.clip_by_rect(area, *window) for window in windows])
    windows = np.unique(whole_pixels(shapely.bounds(shown[shapely.area(shown) >= 1])), axis=0)
    outer, inner = shapely.STRtree(shapely.box(*windows.T)).query(shapely.box(*windows.T), "covers")
    return np.delete(windows, inner[inner != outer], axis=0)


def _around(box: Floats, side: int, area: Any, obstacles: Floats) -> Floats | None:
    """A window with all of `box` and none of the `obstacles`."""
    spare = np.where(sides(box) <= side, (side - sides(box)) // 2, np.inf)
    window = grown(box, np.tile(np.minimum(spare, int(CONTEXT * side)), 2))
    window = whole_pixels(shapely.bounds(shapely.clip_by_rect(area, *window)))
    for obstacle in obstacles[intersection(window, obstacles) > 0]:
        if intersection(window, obstacle):
            options = np.tile(window, (4, 1))
            np.fill_diagonal(options, np.roll(obstacle, 2))  # each ends at one of the obstacle's sides
            options = options[intersection(box, options) == areas(box)]
            if not len(options):
                return None
            window = options[areas(options).argmax()]
    return window
