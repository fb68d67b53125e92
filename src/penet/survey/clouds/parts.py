"""What every cloud format's reader returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.geo.frames import Frame

BLOCK = 500_000  # points read at a time
GROUND_CLASSES = (2, 8, 11)  # ASPRS: ground, model key point, road surface
NOISE_CLASSES = (7, 18)  # low and high noise
Wanted = Callable[[int], bool]  # which blocks of a file to read, by their number


@dataclass(frozen=True, eq=False)
class Header:
    frame: Frame
    bounds: Floats | None = None  # the lowest and the highest corner, if the file states them
    shareable: bool = True  # among forked processes


@dataclass(frozen=True, eq=False)
class Block:
    number: int
    points: Floats  # (N, 3); column-major, because the axes are worked on one by one
    ground: Mask | None = None
    shades: Floats | None = None  # the green of its colours, if they were asked for and the file has them

    @classmethod
    def of(cls, number: int, axes: list[Floats], classes: Floats | None = None, shades: Floats | None = None) -> Block:
        """Without the points that have no position, or are classed as noise."""
        points = np.array(axes, float)
        placed = np.isfinite(points).all(0) & (classes is None or ~np.isin(classes, NOISE_CLASSES))
        ground = None if classes is None else np.isin(classes[placed], GROUND_CLASSES)
        return cls(number, points[:, placed].T, ground, None if shades is None else shades[placed])
