"""Sparse grids as sorted integer keys, and lines of sight through them."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from penet.core.arrays import Floats, Ints, Mask

_BITS = 21  # an axis; at 0.25 m, a grid reaches 262 km from its origin
_HALF = 1 << (_BITS - 1)
_NEIGHBOURS = np.array([(x << 2 * _BITS) + (y << _BITS) + z for x, y, z in itertools.product((-1, 0, 1), repeat=3)])


def distinct(keys: Ints) -> Ints:
    """`np.unique`, by sorting, which is several times as fast on millions of keys."""
    keys = np.sort(keys)
    return keys.compress(np.diff(keys, prepend=-1) != 0)


def cubes(points: Floats, size: float) -> tuple[Ints, Ints]:
    """For cubes of side `size`: the index of one point in each, and the cube of each point."""
    _, first, cube = np.unique(Grid(points[:1].sum(0), size).keys(points), return_index=True, return_inverse=True)
    return first, cube


def thinned(points: Floats, size: float) -> Floats:
    return points[cubes(points, size)[0]]


@dataclass(frozen=True, eq=False)
class Grid:
    origin: Floats  # two or three coordinates
    size: float

    def keys(self, points: Floats) -> Ints:
        keys = np.zeros(points.shape[:-1], np.int64)
        for axis, start in enumerate(self.origin):
            cells = np.clip((points[..., axis] - start) / self.size + _HALF, 0, 2 * _HALF - 1)
            keys = (keys << _BITS) | cells.astype(np.int64)
        return keys

    def keys_in(self, box: Floats) -> Ints:
        """Every square that the box touches."""
        steps = [np.append(np.arange(box[axis], box[axis + 2], self.size), box[axis + 2]) for axis in (0, 1)]
        return self.keys(np.stack(np.meshgrid(*steps), -1)).ravel()

    def middles(self, keys: Ints) -> Floats:
        cells = (keys[:, None] >> _BITS * np.arange(len(self.origin))[::-1]) & (2 * _HALF - 1)
        return np.asarray(self.origin + (cells - _HALF + 0.5) * self.size)

    @staticmethod
    def holds(ordered: Ints, keys: Ints) -> Mask:
        return np.asarray(ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys)


@dataclass(frozen=True, eq=False)
class Occupancy:
    """The voxels that hold a point of the cloud."""

    VOXEL: ClassVar[float] = 0.25
    grid: Grid
    filled: Ints

    def sealed(self, spacing: float) -> "Occupancy":
        """With voxels large enough that a surface sampled at `spacing` has no holes."""
        factor = int(np.ceil(2 * spacing / self.grid.size))
        if factor <= 1:
            return self
        coarse = Grid(self.grid.origin, self.grid.size * factor)
        return Occupancy(coarse, distinct(coarse.keys(self.grid.middles(self.filled))))

    def around(self, points: Floats) -> Ints:
        """The voxels of these points and their neighbours."""
        return distinct((distinct(self.grid.keys(points))[:, None] + _NEIGHBOURS).ravel())

    def sees(self, eye: Floats, points: Floats, own: Ints) -> Mask:
        """Which points have a clear line to `eye`. The object's `own` voxels hide nothing."""
        lines = eye - points
        lengths = np.linalg.norm(lines, axis=1, keepdims=True)
        distances = np.arange(2 * self.grid.size, lengths.min(), 0.7 * self.grid.size)
        keys = self.grid.keys(points[:, None] + (lines / lengths)[:, None] * distances[:, None])
        blocked = Grid.holds(self.filled, keys)
        blocked[blocked] = ~Grid.holds(own, keys[blocked])
        return np.asarray(~blocked.any(1))
