"""Where the ground is, and how well that is known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.clouds.voxels import tree_of

SLOPE = 0.08  # the standard deviation of the ground's rise, for each metre from where it is known
LEAST_POINTS = 16
LEAST_DIP = np.sin(np.radians(4))  # a flatter ray meets the ground nowhere in particular
MOST_SLACK = 0.3  # of the distance from the cameras: no doubt about the ground allows more
REACH = 15.0  # metres for which a slope is taken to go on
MIDDLE = 0.15  # of its size: the usual height of an object's middle


@dataclass(frozen=True, eq=False)
class Surface:
    name: str  # as in "placed by its ray on the ..."
    points: Floats  # (N, 3) on the ground
    tops: Floats  # the height of the highest thing at each
    sigmas: Floats  # the standard deviations of the ground's heights
    neighbours: int  # the points whose median gives a height
    is_measured: bool = True  # if not, it is a guess, which guides the search and rules nothing out
    slope: float = SLOPE
    rises: Floats | None = None  # (N, 2): eastward and northward, for each metre

    def smoothed(self, count: int) -> Surface:
        """With each point on the plane that most of its `count` neighbours lie on."""
        near = self._tree.query(self.points[:, :2], list(range(1, 1 + min(count, len(self.points)))))[1]
        terms = self.points[near] - self.points[:, None]
        heights, terms = self.points[near, 2:], np.dstack([terms[..., :2], np.ones(near.shape)])
        middle = np.median(heights, 1, keepdims=True)
        misses = heights - middle
        for _ in range(3):
            spread = 1.5 * np.median(np.abs(misses), 1, keepdims=True) + 0.05
            weighted = (terms / (spread**2 + misses**2 + misses**4 / (3 * spread) ** 2)).swapaxes(1, 2)
            plane = np.linalg.solve(weighted @ terms + np.diag([100, 100, 0]), weighted @ (heights - middle))
            misses = heights - middle - terms @ plane
        points = np.column_stack([self.points[:, :2], plane[:, 2] + middle[:, 0]])
        return replace(self, points=points, sigmas=self.sigmas + spread.ravel() / 2, rises=plane[:, :2, 0])

    @cached_property
    def _tree(self) -> KDTree:
        return tree_of(self.points[:, :2])

    def at(self, places: Floats) -> Floats:
        """(3, N): the level, the top and the level's standard deviation."""
        distances, near = self._tree.query(places, list(range(1, 1 + min(self.neighbours, len(self.points)))))
        levels = self.points[near, 2]
        if self.rises is not None:
            levels = levels + (self.rises[near] * (places[:, None] - self.points[near, :2]).clip(-REACH, REACH)).sum(2)
        level = np.median(levels, 1)
        spread = np.median(np.abs(levels - level[:, None]), 1)
        sigma = self.sigmas[near[:, 0]] + spread + self.slope * distances[:, 0]
        return np.array([level, self.tops[near].max(1), sigma])


def level_of(middles: Floats, sizes: Floats) -> Surface | None:
    """The ground that some objects suggest."""
    if len(sizes) < LEAST_POINTS:
        return None
    points = middles - np.outer(MIDDLE * sizes, (0, 0, 1))
    sigmas = np.full(len(sizes), 0.1 * np.median(sizes))
    surface = Surface("level of other objects", points, np.full(len(sizes), -np.inf), sigmas, 3, is_measured=False)
    return surface.smoothed(30)


class Ground(NamedTuple):
    """At N places. Where nothing is known, the level is 0 and its standard deviation infinite."""

    level: Floats
    top: Floats
    sigma: Floats
    is_measured: Mask
    name: np.ndarray

    def surprise(self, points: Floats, sizes: Floats) -> Floats:
        """How unlikely it is that objects have their middles at `points`: minus the logarithm of the odds."""
        errors = (points[:, 2] - self.level - MIDDLE * sizes) / (self.sigma + 0.1 * sizes)
        return np.asarray(2 * np.log1p(errors**2 / 3))

    def band(self, sizes: Floats, ranges: Floats) -> tuple[Floats, Floats]:
        """The lowest and the highest that the middle of an object can be, if it stands here."""
        slack = 0.5 + np.where(np.isinf(self.sigma), np.inf, np.minimum(3 * self.sigma, MOST_SLACK * ranges))
        return self.level - 0.25 * sizes - slack, np.maximum(self.level + sizes, self.top) + slack


@dataclass(frozen=True, eq=False)
class Terrain:
    surfaces: tuple[Surface, ...] = ()
    space: Occupancy | None = None  # what the cloud fills

    def plus(self, surface: Surface | None) -> Terrain:
        return Terrain((*self.surfaces, surface), self.space) if surface else self

    def measured(self) -> Terrain:
        return Terrain(tuple(surface for surface in self.surfaces if surface.is_measured), self.space)

    def at(self, points: Floats) -> Ground:
        """From the surface that knows each place best."""
        unknown = np.repeat([[0], [0], [np.inf]], len(points), 1)
        answers = np.array([unknown, *(surface.at(points[:, :2]) for surface in self.surfaces)])
        best = answers[:, 2].argmin(0)
        level, top, sigma = answers[best, :, np.arange(len(points))].T
        is_measured = np.array([False, *(surface.is_measured for surface in self.surfaces)])
        names = np.array(["", *(surface.name for surface in self.surfaces)], object)
        return Ground(level, top, sigma, is_measured[best], names[best])

    def meet(self, origins: Floats, rays: Floats, rise: Floats) -> tuple[Floats, Ground]:
        """How far each ray runs until it is `rise` times that far above the ground, or NaN; and the ground there."""
        dips = np.maximum(-rays[:, 2], LEAST_DIP) + rise
        depths = np.zeros(len(rays))
        for share in (1, 0.9, 0.7, 0.7):  # damped, as full steps swing about on a slope that faces the camera
            ground = self.at(origins + rays * depths[:, None])
            depths += share * (((origins[:, 2] - ground.level) / dips).clip(0) - depths)
        meets = (-rays[:, 2] >= LEAST_DIP) & (depths > 0.5) & np.isfinite(ground.sigma)
        return np.where(meets, depths, np.nan), ground
