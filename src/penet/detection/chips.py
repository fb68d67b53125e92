"""Where to look closely: NMM's clusters, position refinement, and the plain grid."""

import math

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Size
from penet.core.boxes import Boxes, areas, bounds, centres, grown, intersection, share_inside, sides
from penet.detection.spec import CLOSE, FAR, Spec

# In FPEN's pixels:
LARGE = 96  # an object this long is sought in the overview too
BROAD = 64  # and only there, if it is also this wide
CONTEXT = 12  # around the objects in a fitted chip


def around(middles: Floats, side: float) -> Floats:
    return np.concatenate([middles - side / 2, middles + side / 2], axis=-1)


def recentre(middles: Floats, side: float, size: Size) -> Floats:
    """Chips about `middles`, moved just enough to lie inside the image. None is larger than the image."""
    extent = np.minimum(side, size)
    corners = np.clip(middles - extent / 2, 0, np.subtract(size, extent))
    return np.concatenate([corners, corners + extent], axis=-1)


def non_maximum_merge(xyxy: Floats, side: float, share: float) -> Floats:
    """The paper's Algorithm 1: the bounds of clusters that between them hold every box.

    The top-left box that is left seeds a square chip, which takes every box with at least `share` inside it.
    """
    xyxy = xyxy[np.argsort(xyxy[:, 0] + xyxy[:, 1], kind="stable")]
    left, clusters = np.ones(len(xyxy), bool), []
    while left.any():
        seed = left.argmax()
        taken = left & (share_inside(xyxy, around(centres(xyxy[seed]), side)) >= share)
        taken[seed] = True  # even if it is larger than a chip
        clusters.append(bounds(xyxy[taken].reshape(-1, 2)))
        left &= ~taken
    return np.reshape(clusters, (-1, 4))


def cluster_chips(objects: Floats, spec: Spec, side: float | None, share: float) -> Boxes:
    """What CPEN should find among `objects`, which are in its own pixels. `side` is `recipe.cluster`."""
    unit = spec.scale.overview / spec.scale.zoom  # one of FPEN's pixels
    if not spec.fitted or side is None:
        side = spec.scale.chip * unit
        # The middle of a cluster is a spot that a network can recognise. `recentre` puts chips inside an image.
        return Boxes.of(around(centres(non_maximum_merge(objects, side, share)), side))
    lengths = sides(objects) / unit
    far = lengths.max(1) >= LARGE
    close = non_maximum_merge(objects[~far | (lengths.min(1) < BROAD)], side * unit, share)
    chips = grown(np.vstack([close, objects[far]]), CONTEXT * unit)
    return Boxes(chips, np.repeat([CLOSE, FAR], [len(close), int(far.sum())]))


def refine_positions(chips: Floats, overlap: float, most: int | None = None) -> Ints:
    """Which of `chips`, best first, to keep: those that better ones together cover by no more than `overlap`."""
    shapes, limits = shapely.box(*chips.T), overlap * areas(chips)
    kept: list[int] = []
    for index, chip in enumerate(chips):
        if len(kept) == most:
            break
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
