"""The part of the cloud around one mark, and what a method finds in it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask

MARGIN = 2.0  # metres read beyond a mark's area: ground, and what leads into the area from outside
LEAST_POINTS = 8
FOLLOWED = 3  # times the radius around a point, to which an arm or a wide body is followed
FURTHEST = 20.0  # metres beyond that radius, at most


class NotFound(Exception):
    """There is no object at this mark. The message says why."""


class Flat(NotFound):
    """The cloud shows an unbroken surface in the mark's polygon, with nothing on it."""


@dataclass(frozen=True, eq=False)
class Site:
    points: Floats
    shape: Any  # the mark's point or polygon
    area: Any  # where its object is sought
    ground: Mask | None = None  # the cloud's own ground class
    neighbours: list[Any] = field(default_factory=list)  # the shapes of other marks nearby
    beyond: Callable[[Any], Floats] = lambda _: np.zeros((0, 3))  # a coarse cloud of any area, by its shape

    @property
    def reach(self) -> float:
        """How far from a point its object may go."""
        radius = float(self.area.bounds[2] - self.area.bounds[0]) / 2
        return min(FOLLOWED * radius, radius + FURTHEST)

    def voxels_beyond(self) -> Floats:
        """The coarse cloud around a point's own `points`."""
        voxels = self.beyond(self.shape.buffer(self.reach))
        return voxels[~within(self.area.buffer(MARGIN), voxels)]


@dataclass(frozen=True, eq=False)
class Isolated:
    points: Floats
    doubts: dict[str, float] = field(default_factory=dict)  # reasons, and the factors by which they lower its quality


def enough(points: Floats, cause: str) -> Floats:
    if len(points) < LEAST_POINTS:
        raise NotFound(cause)
    return points


def within(area: Any, points: Floats) -> Mask:
    (x1, y1, x2, y2), (x, y) = area.bounds, points.T[:2]
    if 4 * np.pi * area.area > 0.999 * area.length**2 > 0:
        return np.asarray(
            (x - (x1 + x2) / 2) ** 2 + (y - (y1 + y2) / 2) ** 2 < (x2 - x1) ** 2 / 4
        )  # a disc: far quicker
    return np.asarray(shapely.contains_xy(area, x, y))
