"""Points in cubes: thinning, and the spacing of a cloud."""

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints


def cubes(points: Floats, size: float) -> tuple[Ints, Ints]:
    """For cubes of side `size`: the index of one point in each, and the cube of each point."""
    cells = np.floor(points / size).astype(np.int64).T
    keys = np.zeros(len(points), np.int64)
    for axis in cells:
        keys = (keys << 21) + axis  # collisions are a million cubes apart
    order = np.argsort(keys)
    starts = np.diff(keys[order], prepend=keys[order[:1]] - 1) != 0
    cube = np.empty(len(points), np.int64)
    cube[order] = np.cumsum(starts) - 1
    return order[starts], cube


def thinned(points: Floats, size: float) -> Floats:
    return points[cubes(points, size)[0]]


def tree_of(points: Floats) -> KDTree:
    """A tree that is quick to build, for few queries."""
    return KDTree(points, leafsize=24, balanced_tree=False, compact_nodes=False)


def spacing(points: Floats) -> float:
    """The median distance from a point to its nearest neighbour, from a sample."""
    return float(np.median(tree_of(points).query(points[:: 1 + len(points) // 1000], 2)[0][:, 1]))
