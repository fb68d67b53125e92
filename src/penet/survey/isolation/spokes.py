"""Spokes: runs of points that start at a mast, go outwards in one upright plane, and have air on both sides.

They are found as the best paths through a grid of rings, bearings and levels. Each is an arm, a wire or a twig.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from penet.core.arrays import Floats, Ints, Mask

CELL = 0.3  # metres, outwards and upwards
BEARINGS = 120
HALF_WIDTH = 0.3  # metres to each side of an arm's plane
BESIDE = (0.55, 1.0)  # metres from that plane between which there must be air
LOWEST = 3.4  # metres above the foot: an arm leaves headroom
HIGHEST = 2.0  # metres above the mast's top
FIRST_RING = 2  # those within it belong to the mast
# What each cell of a path from the mast adds to its worth:
FREE, BRUSHED, BURIED, EMPTY, BEND = 1.0, 0.0, -0.25, -0.6, -0.2
LEAST_WORTH = 2.0
LOST = -3.5
MOST_SPOKES = 10


@dataclass(frozen=True, eq=False)
class Mast:
    foot: Floats
    lean: Floats  # metres of x and y for each of height
    height: float

    @classmethod
    def through(cls, points: Floats, ground: float) -> Mast:
        """A straight line, fitted again without the points that lie far off it."""
        terms = np.column_stack([np.ones(len(points)), points[:, 2] - ground])
        near = np.ones(len(points), bool)
        for _ in range(2):
            start, lean = np.linalg.lstsq(terms[near], points[near, :2] - points[0, :2])[0]
            away = np.linalg.norm(points[:, :2] - points[0, :2] - terms @ (start, lean), axis=1)
            near = away <= np.quantile(away, 0.75)
        return cls(np.r_[points[0, :2] + start, ground], lean, float(terms[:, 1].max()))

    @property
    def shear(self) -> Floats:
        """The matrix that takes local points back to offsets from the foot."""
        return np.array([[1, 0, 0], [0, 1, 0], [*self.lean, 1]])

    def local(self, points: Floats) -> Floats:
        """x and y from the axis, and the height above the foot."""
        offsets = points - self.foot
        offsets[:, :2] -= offsets[:, 2:] * self.lean
        return offsets


@dataclass(frozen=True, eq=False)
class Spoke:
    """A run of cells from the mast outwards, one in each ring."""

    bearing: int
    levels: Ints
    gains: Floats

    def place(self, local: Floats) -> tuple[Ints, Floats, Floats]:
        """The ring of each point, its distance from the plane, and its height above the spoke."""
        angle = (self.bearing + 0.5) * 2 * np.pi / BEARINGS
        along = local[:, :2] @ (np.cos(angle), np.sin(angle))
        across = local[:, :2] @ (-np.sin(angle), np.cos(angle))
        rings = np.floor(along / CELL).astype(int) - FIRST_RING
        above = local[:, 2] - LOWEST - CELL * (self.levels.take(rings, mode="clip") + 0.5)
        own = (rings >= 0) & (rings < len(self.levels)) & (np.abs(across) < 1.5 * HALF_WIDTH) & (np.abs(above) < CELL)
        if own.any():  # the bearings are coarse
            across = across - along * np.median(across[own] / along[own])
        return rings, np.abs(across), above


def find_spokes(local: Floats, height: float, reach: float) -> list[Spoke]:
    """The worthiest paths through points around a mast. Each is found with the cells of the earlier ones spent."""
    gains = _gains(local, height, reach)
    bearings = np.arange(BEARINGS)
    spokes: list[Spoke] = []
    while len(spokes) < MOST_SPOKES and len(bearings):
        worth = _worth(gains[:, bearings])
        if worth.max() < LEAST_WORTH:
            break
        ring, index, level = map(int, np.unravel_index(worth.argmax(), worth.shape))
        levels = _traced(worth[: ring + 1, index], level)
        bearing = int(bearings[index])
        spokes.append(Spoke(bearing, levels, gains[np.arange(len(levels)), bearing, levels]))
        for ring, level in enumerate(levels.tolist()):
            span = 2 * _steps(HALF_WIDTH, ring) + 1
            spent = (
                ring,
                np.arange(bearing - span, bearing + span + 1) % BEARINGS,
                slice(max(0, level - 2), level + 3),
            )
            gains[spent] = np.minimum(gains[spent], BURIED)
        bearings = bearings[worth.max((0, 2)) >= LEAST_WORTH]
    return spokes


def _steps(metres: float, ring: int) -> int:
    """How many bearings span this far, in a ring."""
    return round(math.atan(metres / ((FIRST_RING + ring + 0.5) * CELL)) / math.tau * BEARINGS)


def _gains(local: Floats, height: float, reach: float) -> Floats:
    """For each ring, bearing and level."""
    shape = (max(1, int(reach / CELL) - FIRST_RING), BEARINGS, max(1, int((height + HIGHEST - LOWEST) / CELL)))
    rings = (np.hypot(local[:, 0], local[:, 1]) / CELL).astype(int) - FIRST_RING
    bearings = np.floor(np.arctan2(local[:, 1], local[:, 0]) / (2 * np.pi) * BEARINGS).astype(int) % BEARINGS
    levels = np.floor((local[:, 2] - LOWEST) / CELL).astype(int)
    wanted = (rings >= 0) & (rings < shape[0]) & (levels >= 0) & (levels < shape[2])
    filled = np.zeros(shape, np.int8)
    filled[rings[wanted], bearings[wanted], levels[wanted]] = 1
    totals = np.concatenate([filled[:, -30:], filled, filled[:, :30]], 1).cumsum(1, dtype=np.int8)
    own, left, right = np.zeros((3, *shape), bool)
    for ring, total in enumerate(totals):
        half, near, far = (_steps(metres, ring) for metres in (HALF_WIDTH, *BESIDE))
        near = max(near, half + 1)
        for window, (low, high) in ((own, (-half, half)), (left, (near, far)), (right, (-far, -near))):
            window[ring] = total[30 + high :][:BEARINGS] != total[29 + low :][:BEARINGS]
    sides = _widened(left).astype(np.int8) + _widened(right)
    sides[ndimage.binary_opening(_widened(own), np.ones((1, 1, 11), bool))] = 2  # a wall, or another mast
    return np.where(own, np.array([FREE, BRUSHED, BURIED], np.float32)[sides], np.float32(EMPTY))


def _widened(cells: Mask) -> Mask:
    """By one level, up and down."""
    wide = cells.copy()
    wide[..., 1:] |= cells[..., :-1]
    wide[..., :-1] |= cells[..., 1:]
    return wide


def _worth(gains: Floats) -> Floats:
    """Of the best path to each cell, as far out as any is not lost."""
    rings = [gains[0]]
    for gain in gains[1:]:
        before = rings[-1].copy()
        np.maximum(before[:, 1:], rings[-1][:, :-1] + BEND, out=before[:, 1:])
        np.maximum(before[:, :-1], rings[-1][:, 1:] + BEND, out=before[:, :-1])
        before[before < LOST] = -np.inf
        rings.append(before + gain)
    return np.array(rings)


def _traced(worth: Floats, level: int) -> Ints:
    levels = [level]
    for ring in worth[-2::-1].tolist():
        options = range(max(0, levels[-1] - 1), min(len(ring), levels[-1] + 2))
        levels.append(max((ring[option] + BEND * (option != levels[-1]), option) for option in options)[1])
    return np.array(levels[::-1])
