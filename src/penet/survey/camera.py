"""Projection through a calibrated camera: x right, y down, z forward, pixel-edge coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from penet.core.arrays import Floats, Mask, Size


@dataclass(frozen=True)
class Lens:
    """Brown's model, with the tangential terms in OpenCV's order."""

    size: Size
    focal: tuple[float, float]
    centre: tuple[float, float]
    radial: tuple[float, float, float] = (0, 0, 0)
    tangential: tuple[float, float] = (0, 0)

    def __post_init__(self) -> None:
        numbers = [*self.focal, *self.centre, *self.radial, *self.tangential]
        if min(*self.size, *self.focal) <= 0 or not np.isfinite(numbers).all():
            raise ValueError("the image size and focal length must be positive, and every parameter finite")

    @cached_property
    def fold(self) -> float:
        """The tangent of the angle at which the distortion turns round, and far-off points re-enter the frame."""
        k1, k2, k3 = self.radial
        # The slope of the distorted radius, in the direction where the tangential terms lower it most.
        slope = [7 * k3, 0, 5 * k2, 0, 3 * k1, -6 * np.hypot(*self.tangential), 1]
        roots = np.roots(np.where(np.abs(slope) < 1e-30, 0, slope))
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
        (k1, k2, k3), (p1, p2) = self.radial, self.tangential
        x, y = rays.T
        r2 = x * x + y * y
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        u = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return np.column_stack([u * self.focal[0] + self.centre[0], v * self.focal[1] + self.centre[1]])

    def resized(self, size: Size) -> "Lens":
        """The lens of a scaled copy of the photo."""
        x, y = size[0] / self.size[0], size[1] / self.size[1]
        (fx, fy), (cx, cy) = self.focal, self.centre
        return self if size == self.size else replace(self, size=size, focal=(fx * x, fy * y), centre=(cx * x, cy * y))


@dataclass(frozen=True, eq=False)
class Camera:
    photo: str
    lens: Lens
    rotation: Floats  # (3, 3), world to camera
    position: Floats  # (3,), in the cloud's frame

    def __post_init__(self) -> None:
        orthonormal = np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=1e-3)
        if not orthonormal or not np.isfinite(self.position).all():
            raise ValueError(f"the pose of {self.photo} is not a rotation and a finite position")

    def to_camera(self, points: Floats) -> Floats:
        return (points - self.position) @ self.rotation.T

    def project(self, points: Floats) -> tuple[Floats, Mask]:
        """Pixels for (N, 3) points, and which are valid: in front, and short of the fold. The others are NaN."""
        local = self.to_camera(points)
        depth = local[:, 2]
        rays = local[:, :2] / np.maximum(depth, 1e-9)[:, None]
        valid = (depth > 1e-9) & (np.hypot(*rays.T) < self.lens.fold)
        return self.lens.distort(np.where(valid[:, None], rays, np.nan)), valid

    def in_frame(self, pixels: Floats) -> Mask:
        """False for NaN."""
        return np.asarray(((pixels >= 0) & (pixels <= self.lens.size)).all(1))


class Flight:
    """All cameras of a survey, for finding the few that may show an object."""

    def __init__(self, cameras: list[Camera]) -> None:
        self.cameras = cameras
        self._positions = np.array([camera.position for camera in cameras])
        self._axes = np.array([camera.rotation[2] for camera in cameras])
        fields = {lens: lens.field for lens in {camera.lens for camera in cameras}}
        self._fields = np.array([fields[camera.lens] for camera in cameras])

    def facing(self, points: Floats) -> list[int]:
        """The indices of the cameras whose cone of view meets the sphere around `points`."""
        lines = (points.min(0) + points.max(0)) / 2 - self._positions
        radius, distances = np.linalg.norm(np.ptp(points, axis=0)) / 2, np.linalg.norm(lines, axis=1) + 1e-9
        off_axis = np.arccos(np.clip((lines * self._axes).sum(1) / distances, -1, 1))
        near = distances <= radius
        return list(np.flatnonzero(near | (off_axis < self._fields + np.arcsin(np.minimum(radius / distances, 1)))))
