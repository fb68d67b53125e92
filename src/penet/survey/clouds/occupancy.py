"""The space that a cloud fills, and lines of sight through it.

Voxels of 0.25 m are grouped in bricks of 1 m: a sorted key, and a 64-bit mask with a bit for each voxel.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penet.core.arrays import Floats, Ints, Mask

Bits = NDArray[np.uint64]
VOXEL = 0.25
_WIDTHS = (20, 20, 14)  # bits of a brick's key for each axis: it reaches 524 km from the origin, and 8 km up and down
_SHIFTS = (34, 14, 0)
FRACTION = 10  # bits of a fixed-point coordinate
_SOLID = 3  # voxels; a brick with fewer holds a wire or noise
_AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_PLACES = np.array(list(itertools.product(range(4), repeat=3)))  # of each bit within its brick


def fixed_point(points: Floats, origin: Floats) -> Ints:
    """(3, N) coordinates from 0 up, in 1/1024 m, so that voxels and bricks are a shift away."""
    fixed = np.empty((3, len(points)), np.int32)
    for row, axis, start, width in zip(fixed, points.T, origin, _WIDTHS, strict=True):
        steps = axis - (start - (1 << width - 1))
        steps *= 1 << FRACTION
        np.clip(steps, 0, (1 << width + FRACTION) - 1, out=row, casting="unsafe")
    return fixed


def from_fixed_point(fixed: Ints, origin: Floats) -> Floats:
    points = fixed * 0.5**FRACTION
    points += (origin - np.left_shift(1, _WIDTHS) // 2 + 0.5 ** (FRACTION + 1))[:, None]
    return np.asarray(points.T)


def _voxel_keys(fixed: Ints) -> Ints:
    """The brick's key, followed by six bits for the voxel within it."""
    x, y, z = fixed >> FRACTION - 2
    low = (z >> 2 << 6) | (x & 3) << 4 | (y & 3) << 2 | z & 3
    keys = (x >> 2).astype(np.int64)
    keys <<= _WIDTHS[1]
    keys |= y >> 2
    keys <<= _WIDTHS[2] + 6
    keys |= low
    return np.asarray(keys)


def _sieve_index(bricks: Ints) -> Ints:
    return np.asarray((bricks[0] & 127) << 13 | (bricks[1] & 127) << 6 | bricks[2] & 63)


def _joined(keys: Ints, masks: Bits) -> tuple[Ints, Bits]:
    """One entry for each of the sorted `keys`."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.bitwise_or.reduceat(masks, starts) if len(keys) else masks


def _bit(voxels: Ints) -> Bits:
    return np.asarray(np.uint64(1) << (voxels & 63).view(np.uint64))


def _coarsened(masks: Bits, factor: int) -> Bits:
    """Fill each cube of `factor` voxels a side in which one is filled."""
    groups = (_PLACES // factor) @ (16, 4, 1)
    coarse = masks.copy()
    for group in np.unique(groups) if factor > 1 else ():
        cube = np.bitwise_or.reduce(_bit(np.flatnonzero(groups == group)))
        coarse[(masks & cube) != 0] |= cube
    return coarse


@dataclass(frozen=True, eq=False)
class Occupancy:
    origin: Floats
    keys: Ints
    masks: Bits

    @classmethod
    def of(cls, fixed: Ints, origin: Floats) -> Occupancy:
        voxels = _voxel_keys(fixed)
        voxels.sort()
        voxels = voxels[np.diff(voxels, prepend=-1) != 0]
        return cls(origin, *_joined(voxels >> 6, _bit(voxels)))

    @classmethod
    def union(cls, parts: list[Occupancy]) -> Occupancy:
        keys, masks = np.concatenate([part.keys for part in parts]), np.concatenate([part.masks for part in parts])
        order = np.argsort(keys, kind="stable")  # it merges the sorted runs
        return cls(parts[0].origin, *_joined(keys[order], masks[order]))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Any) -> Occupancy:
        return Occupancy(self.origin, self.keys[which], self.masks[which])

    def within(self, box: Floats) -> Occupancy:
        """The bricks above and below a box x1, y1, x2, y2."""
        corners = np.column_stack([np.reshape(box, (2, 2)), [-np.inf, np.inf]])
        first, last = (_voxel_keys(fixed_point(corners, self.origin)) >> 6).tolist()
        rows = np.arange((last >> _SHIFTS[0]) - (first >> _SHIFTS[0]) + 1) << _SHIFTS[0]
        starts = np.searchsorted(self.keys, first + rows)
        counts = np.searchsorted(self.keys, last - rows[::-1], "right") - starts
        return self[np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())]

    def corners(self) -> Floats:
        """The lowest corner of each brick."""
        cells = (self.keys[:, None] >> _SHIFTS) & (np.left_shift(1, _WIDTHS) - 1)
        return np.asarray(self.origin + cells - np.left_shift(1, _WIDTHS) // 2)

    def points(self) -> Floats:
        """The middle of each voxel."""
        bricks, places = np.nonzero((self.masks[:, None] & _bit(np.arange(64))) != 0)
        return np.asarray(self.corners()[bricks] + (_PLACES[places] + 0.5) * VOXEL)

    def solid(self) -> Occupancy:
        return self[np.bitwise_count(self.masks) >= _SOLID]

    def top(self) -> float:
        """The height above which nothing is solid."""
        levels = self.solid().keys & (1 << _WIDTHS[2]) - 1
        return float(self.origin[2] + levels.max(initial=0) + 1 - (1 << _WIDTHS[2] - 1))

    def surface(self, most: int) -> Floats:
        """Evenly spread points on what is seen from above."""
        solid = self.solid()
        tops = np.flatnonzero(np.diff(solid.keys >> _SHIFTS[1], append=-1))
        bricks = solid[np.random.default_rng(0).permutation(tops)[:most]]
        filled = (bricks.masks[:, None] & _bit(np.arange(64))) != 0
        return np.asarray(bricks.corners() + (filled @ _PLACES / filled.sum(1)[:, None] + 0.5) * VOXEL)

    def level_near(self, place: Floats) -> float:
        """Roughly that of the ground where the cloud comes nearest to a place x, y."""
        corners = self._floor
        distances = np.hypot(*(corners[:, :2] - place).T)
        return float(np.quantile(corners[distances <= distances.min() + 5, 2], 0.3)) + 0.5

    @cached_property
    def _floor(self) -> Floats:
        """The corners of some of the bricks that have none below them."""
        solid = self.solid() or self
        lowest = np.flatnonzero(np.diff(solid.keys >> _SHIFTS[1], prepend=-1))
        return solid[lowest[:: 1 + len(lowest) // 200_000]].corners()

    def holds(self, points: Floats) -> Mask:
        fixed = fixed_point(points, self.origin)
        held = self._sieve.take(_sieve_index(fixed >> FRACTION))
        voxels = _voxel_keys(fixed[:, held])
        index = np.searchsorted(self.keys, voxels >> 6).clip(max=len(self) - 1)
        held[held] = (self.keys[index] == voxels >> 6) & ((self.masks[index] & _bit(voxels)) != 0)
        return np.asarray(held)

    @cached_property
    def _sieve(self) -> Mask:
        """By which most points in the open air are dismissed without a search."""
        sieve = np.zeros(1 << 20, bool)
        sieve[_sieve_index(self.keys[self.masks != 0] >> np.array(_SHIFTS)[:, None])] = True
        return sieve


class Sight:
    """What may stand between one object and some cameras. The object does not hide itself."""

    def __init__(self, space: Occupancy, points: Floats, eyes: Floats, spacing: float) -> None:
        factor = min(4, 1 << max(0, int(np.ceil(np.log2(spacing / VOXEL)))))  # a surface must have no holes
        self._voxel = factor * VOXEL
        plan = np.vstack([points, eyes])[:, :2]
        near = space.within(np.r_[plan.min(0), plan.max(0)])
        self._ceiling = max(near.top(), float(points[:, 2].max()))
        around = (points.T[..., None] + _AROUND.T[:, None] * self._voxel).reshape(3, -1).T
        own = Occupancy.of(fixed_point(around, space.origin), space.origin)
        masks = _coarsened(near.masks, factor)
        _, here, there = np.intersect1d(near.keys, own.keys, assume_unique=True, return_indices=True)
        masks[here] &= ~_coarsened(own.masks[there], factor)
        self._space = Occupancy(space.origin, near.keys, masks)

    def clear(self, eye: Floats, points: Floats) -> Mask:
        """Which points have a clear line to `eye`, or each to its own."""
        lines = eye - points
        lengths = np.linalg.norm(lines, axis=1)
        rise = np.maximum(lines[:, 2], 1e-9)
        far = lengths * np.minimum(1, (self._ceiling - points[:, 2]) / rise)
        counts = np.ceil((far / self._voxel - 2) / 0.8).astype(int).clip(min=0)
        steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        probes = np.repeat(lines.T * (self._voxel / lengths), counts, 1)
        probes *= 2 + 0.8 * steps
        probes += np.repeat(points.T, counts, 1)
        blocked = np.repeat(np.arange(len(points)), counts)[self._space.holds(probes.T)]
        return np.asarray(np.bincount(blocked, minlength=len(points)) == 0)
