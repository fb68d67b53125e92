"""Where to look closely: NMM's clusters, position refinement, and the plain grid."""

import math

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Size
from penet.core.boxes import areas, bounds, centres, intersection, share_inside


def around(middles: Floats, side: float) -> Floats:
    return np.concatenate([middles - side / 2, middles + side / 2], axis=-1)


def recentre(middles: Floats, side: float, size: Size) -> Floats:
    """Chips about `middles`, moved just enough to lie inside the image. None is larger than the image."""
    extent = np.minimum(side, size)
    corners = np.clip(middles - extent / 2, 0, np.subtract(size, extent))
    return np.concatenate([corners, corners + extent], axis=-1)


def non_maximum_merge(xyxy: Floats, side: float, share: float) -> Floats:
    """The paper's Algorithm 1: square chips that between them hold every box.

    The top-left box that is left seeds a chip, which takes every box with at least `share` inside it. The chip then
    moves to the middle of what it took, a spot that a network can recognise. `recentre` puts chips inside an image.
    """
    left = xyxy[np.argsort(xyxy[:, 0] + xyxy[:, 1], kind="stable")]
    middles = []
    while len(left):
        taken = share_inside(left, around(centres(left[0]), side)) >= share
        taken[0] = True  # even if it is larger than a chip
        middles.append(centres(bounds(left[taken].reshape(-1, 2))))
        left = left[~taken]
    return around(np.reshape(middles, (-1, 2)), side)


def refine_positions(chips: Floats, overlap: float) -> Ints:
    """Which of `chips`, best first, to keep: those that better ones together cover by no more than `overlap`."""
    shapes, limits = shapely.box(*chips.T), overlap * areas(chips)
    kept: list[int] = []
    for index, chip in enumerate(chips):
        shared = intersection(chips[kept], chip)
        # The largest and the sum of the overlaps bound their union, which is slow to build.
        if shared.max(initial=0) > limits[index]:
            continue
        if shared.sum() > limits[index]:
            cover = shapely.union_all(shapes[kept][shared > 0])
            if shapely.intersection(cover, shapes[index]).area > limits[index]:
                continue
        kept.append(index)
    return np.array(kept, int)


def covered_area(chips: Floats) -> float:
    return float(shapely.union_all(shapely.box(*chips.T)).area)


def grid(size: Size, most: int, overlap: int) -> Floats:
    """Equal windows that cover the image, at most `most` a side, sharing at least `overlap`."""
    starts, extent = [], []
    for length in size:
        count = max(1, math.ceil((length - overlap) / (most - overlap)))
        extent.append(min(length, math.ceil((length + overlap * (count - 1)) / count)))
        starts.append(np.linspace(0, length - extent[-1], count).round())
    corners = np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2)
    return np.hstack([corners, corners + extent])
