"""Projection through a calibrated camera: x right, y down, z forward, pixel-edge coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from penet.core.arrays import Floats, Ints, Mask, Size

Mapping = Callable[[Floats], Floats]  # (N, 3) points of one frame to those of another


class Wave(NamedTuple):
    """A Fourier term that moves pixels, by their place about the photo's middle."""

    across: float  # radians for each pixel
    down: float
    u: complex  # the pixel moves by the real part of these, times exp(i * phase)
    v: complex


@dataclass(frozen=True)
class Lens:
    """Brown's model, with the tangential terms in OpenCV's order."""

    size: Size
    focal: tuple[float, float]
    centre: tuple[float, float]
    radial: tuple[float, ...] = (0, 0, 0)
    tangential: tuple[float, float] = (0, 0)
    skew: tuple[float, float] = (0, 0)  # pixels of u for a unit of y, and of v for a unit of x
    waves: tuple[Wave, ...] = ()  # further corrections

    def __post_init__(self) -> None:
        numbers = [*self.focal, *self.centre, *self.radial, *self.tangential, *self.skew]
        if min(*self.size, *self.focal) <= 0 or not np.isfinite(numbers).all():
            raise ValueError("the image size and focal length must be positive, and every parameter finite")

    @cached_property
    def fold(self) -> float:
        """The tangent of the angle at which the distortion turns round, and far-off points re-enter the frame."""
        # The slope of the distorted radius, in the direction where the tangential terms lower it most.
        slope = [1, -6 * np.hypot(*self.tangential)]
        for order, k in enumerate(self.radial, 1):
            slope += [(2 * order + 1) * k, 0]
        roots = np.roots(np.where(np.abs(slope) < 1e-30, 0, slope)[::-1])
        return float(roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0)].min(initial=np.inf))

    @cached_property
    def field(self) -> float:
        """An angle from the axis, in radians, beyond which no valid point is in the frame."""
        corner = np.hypot(*np.maximum(self.centre, np.subtract(self.size, self.centre)) / self.focal)
        r = np.tan(np.radians(np.arange(1, 90)))
        least = r * np.polyval([*self.radial[::-1], 1], r * r) - 3 * np.hypot(*self.tangential) * r * r
        return float(np.arctan(r[least > corner].min(initial=self.fold)))

    def distort(self, rays: Floats) -> Floats:
        """Pixels for (N, 2) rays, given as x/z and y/z."""
        (fx, fy), (cx, cy), (p1, p2) = self.focal, self.centre, self.tangential
        x, y = rays.T
        r2 = x * x + y * y
        gain = 1 + reduce(lambda inner, k: (inner + k) * r2, self.radial[::-1], 0 * r2)
        u = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        pixels = np.column_stack([u * fx + v * self.skew[0] + cx, v * fy + u * self.skew[1] + cy])
        if self.waves:
            waves = np.array(self.waves)
            pixels += (np.exp(1j * (pixels - np.divide(self.size, 2)) @ waves[:, :2].T) @ waves[:, 2:]).real
        return pixels

    def undistort(self, pixels: Floats) -> Floats:
        """The rays of (N, 2) pixels, by Newton's method. They stay short of the fold."""
        rays, step = (pixels - self.centre) / self.focal, 1e-6
        for _ in range(20):
            rays = rays * np.minimum(1, 0.98 * self.fold / np.linalg.norm(rays, axis=1, keepdims=True).clip(1e-9))
            x, y = (pixels - (here := self.distort(rays))).T
            if max(np.abs(x).max(initial=0), np.abs(y).max(initial=0)) < 1e-3:
                break
            (a, c), (b, d) = ((self.distort(rays + move) - here).T / step for move in step * np.eye(2))
            rays = rays + (np.column_stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)[:, None]).clip(-0.3, 0.3)
        return np.asarray(rays)

    def resized(self, size: Size) -> Lens:
        """The lens of a scaled copy of the photo."""
        if size == self.size:
            return self
        scale = np.divide(size, self.size)
        focal, centre, skew = (_pair(scale * values) for values in (self.focal, self.centre, self.skew))
        return replace(self, size=size, focal=focal, centre=centre, skew=skew, waves=self._waves_after(np.diag(scale)))

    def turned(self, turn: Ints) -> Lens:
        """The lens of the photo after `turn`, a 2x2 quarter turn or mirroring about its middle."""
        width, height = (np.abs(turn) @ self.size).tolist()
        matrix = turn @ np.array([[self.focal[0], self.skew[0]], [self.skew[1], self.focal[1]]]) @ turn.T
        centre = turn @ (self.centre - np.divide(self.size, 2)) + (width / 2, height / 2)
        tangential = _pair((turn @ self.tangential[::-1])[::-1])  # (p2, p1) is a vector in the image plane
        skew = (matrix[0, 1], matrix[1, 0])
        waves = self._waves_after(turn)
        return Lens((width, height), _pair(matrix.diagonal()), _pair(centre), self.radial, tangential, skew, waves)

    def _waves_after(self, change: Floats | Ints) -> tuple[Wave, ...]:
        back = np.linalg.inv(change)
        return tuple(Wave(*(wave[:2] @ back).tolist(), *(change @ wave[2:]).tolist()) for wave in self.waves)

    def pinhole(self) -> Lens:
        """The lens of an undistorted copy of the photo."""
        return Lens(self.size, self.focal, self.centre)

    @cached_property
    def bend(self) -> float:
        """The most that distortion moves a pixel, as a share of the photo's long side."""
        pixels = np.mgrid[:5, :5].reshape(2, -1).T / 4 * self.size
        return float(np.abs(self.pinhole().distort(self.undistort(pixels)) - pixels).max() / max(self.size))


def _pair(values: Floats) -> tuple[float, float]:
    return float(values[0]), float(values[1])


@dataclass(frozen=True, eq=False)
class Shutter:
    """How a camera with a rolling shutter moves between reading its middle row and its last, in its own axes."""

    turn: Floats  # (3, 3): takes a point to its change of position
    travel: Floats  # (3,)
    towards: Floats  # (2,): the direction in the photo in which the rows are read

    def turned(self, axes: Floats) -> Shutter:
        return Shutter(axes @ self.turn @ axes.T, axes @ self.travel, axes[:2, :2] @ self.towards)

    def time(self, pixels: Floats, size: Size) -> Floats:
        """When each of (..., 2) pixels is read, as (..., 1): from -1 to 1."""
        return np.asarray(np.clip(2 * pixels / size - 1, -1, 1) @ self.towards[:, None])

    def apply(self, points: Floats, time: Floats) -> Floats:
        """Where the camera has `points` at `time`."""
        return points + time * (points @ self.turn.T - self.travel)

    def undo(self, rays: Floats, time: Floats) -> tuple[Floats, Floats]:
        """The starts and the directions, at time 0, of `rays` that it saw at `time`."""
        return time * self.travel, rays - time * (rays @ self.turn.T)


class Guess(NamedTuple):
    """The standard deviations of a pose that comes from a photo's tags alone."""

    plan: float  # metres, of its position east and north
    height: float  # metres
    tilt: float  # radians, about a level axis
    heading: float  # radians, about the vertical
    focal: float  # a share of the focal length


@dataclass(frozen=True, eq=False)
class Camera:
    photo: str
    lens: Lens
    rotation: Floats  # (3, 3), world to camera; once `moved`, it also undoes the change of scale
    position: Floats  # (3,)
    shutter: Shutter | None = None
    guess: Guess | None = None  # None if it was posed by matching
    above_take_off: float | None = None  # metres, where its photo's tags say

    def to_camera(self, points: Floats) -> Floats:
        return (points - self.position) @ self.rotation.T

    def project(self, points: Floats) -> tuple[Floats, Mask]:
        """Pixels for (N, 3) points, and which are valid: in front, and short of the fold. The others are NaN."""
        local = self.to_camera(points)
        pixels, valid = self._through_lens(local)
        if self.shutter:
            return self._through_lens(self.shutter.apply(local, self.shutter.time(pixels, self.lens.size)))
        return pixels, valid

    def _through_lens(self, local: Floats) -> tuple[Floats, Mask]:
        depth = local[:, 2]
        rays = local[:, :2] / np.maximum(depth, 1e-9)[:, None]
        valid = (depth > 1e-9) & (np.einsum("ij,ij->i", rays, rays) < self.lens.fold**2)
        return self.lens.distort(np.where(valid[:, None], rays, np.nan)), valid

    def in_frame(self, pixels: Floats) -> Mask:
        """False for NaN."""
        (u, v), (width, height) = pixels.T, self.lens.size
        return np.asarray((u >= 0) & (u <= width) & (v >= 0) & (v <= height))

    def turned(self, turn: Ints) -> Camera:
        axes = np.eye(3)
        axes[:2, :2] = turn
        shutter = self.shutter and self.shutter.turned(axes)
        return replace(self, lens=self.lens.turned(turn), rotation=axes @ self.rotation, shutter=shutter)


def moved(cameras: list[Camera], mapping: Mapping) -> list[Camera]:
    """The cameras in another frame. Near each the mapping is taken as linear: over 100 m the Earth curves by 1 mm."""
    steps = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    around = np.array([camera.position for camera in cameras])[:, None] + steps
    placed = mapping(around.reshape(-1, 3)).reshape(-1, len(steps), 3)
    if not np.isfinite(placed).all():
        raise ValueError("the cameras lie outside the area of that CRS")
    slopes = (placed[:, 1:4] - placed[:, 4:]).swapaxes(1, 2) / 2
    return [
        replace(camera, rotation=camera.rotation @ back, position=position)
        for camera, back, position in zip(cameras, np.linalg.inv(slopes), placed[:, 0], strict=True)
    ]


class Flight:
    """All cameras of a survey, for finding the few that may show an object."""

    def __init__(self, cameras: list[Camera]) -> None:
        self.cameras = cameras
        self.positions = np.array([camera.position for camera in cameras])
        self._axes = np.array([camera.rotation[2] / np.linalg.norm(camera.rotation[2]) for camera in cameras])
        fields = {lens: lens.field for lens in {camera.lens for camera in cameras}}
        self._fields = np.array([fields[camera.lens] for camera in cameras])

    def facing(self, points: Floats) -> list[int]:
        """The indices of the cameras whose cone of view meets the sphere around `points`."""
        lines = (points.min(0) + points.max(0)) / 2 - self.positions
        radius, distances = np.linalg.norm(np.ptp(points, axis=0)) / 2, np.linalg.norm(lines, axis=1) + 1e-9
        off_axis = np.arccos(np.clip((lines * self._axes).sum(1) / distances, -1, 1))
        near = distances <= radius
        return list(np.flatnonzero(near | (off_axis < self._fields + np.arcsin(np.minimum(radius / distances, 1)))))
