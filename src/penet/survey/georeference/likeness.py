"""A quick comparison of a few photos through the cloud, which needs no matching.

Where both agree, a point of the cloud looks alike in two photos. If it looks far more alike once the cameras are
raised or lowered, their height datums differ, whether or not the files say so. The same test shows whether the
photos are turned, or undistorted.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.images import read_image, resize, zoomed
from penet.core.parallel import workers
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import VOXEL, Occupancy

PAIRS, POINTS, LEAST_POINTS = 4, 2500, 120
PARALLAX = 0.25  # radians between the two rays to a point
USUAL_HEIGHT = 50.0  # metres, assumed for a camera that seems to be under the ground
NEAR, FAR = np.arange(-3, 3.1, 0.25), np.arange(-120, 120.1, 1.0)  # a geoid is within 107 m of the ellipsoid
LEAST_OFFSET = 1.0  # metres; grass and a cloud's own fuzz account for less
BLANK = 0.2  # grey levels of detail
ALIKE, CLEARLY = 0.3, 0.08  # a correlation that is no accident, and a difference between two that is none
_Plan = tuple[tuple[int, int], Floats, float]  # two cameras, points that they may share, and how far off those are


@dataclass(frozen=True, eq=False)
class _Pair:
    indices: tuple[int, int]
    details: list[Floats]  # each photo's grey values less their local mean, at about a voxel a pixel
    points: Floats

    def likeness(self, cameras: Sequence[Camera], offset: float) -> float:
        samples = []
        for index, detail in zip(self.indices, self.details, strict=True):
            camera = cameras[index]
            pixels = camera.project(self.points - (0, 0, offset))[0] * detail.shape[::-1] / camera.lens.size - 0.5
            spots = np.nan_to_num(pixels, nan=-9).clip(-9, 1e4).astype(np.float32)[None]
            samples.append(cv2.remap(detail, spots, None, cv2.INTER_LINEAR, borderValue=np.nan)[0])
        a, b = np.array(samples)[:, np.isfinite(samples).all(0)]
        return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1)) if len(a) >= LEAST_POINTS else 0


class Likeness:
    def __init__(
        self, cameras: list[Camera], folder: Path, space: Occupancy, among: Sequence[int], present: Sequence[int]
    ) -> None:
        """Compare a few of the photos `among` with a neighbour each. Only those that are `present` can be read."""
        plans = islice(plan_pairs(cameras, space, among, present, 6 * PAIRS), PAIRS)

        def decode(plan: _Plan) -> _Pair:
            indices, points, reach = plan
            return _Pair(indices, [_detail(cameras[index], folder, reach) for index in indices], points)

        with ThreadPoolExecutor(workers()) as pool:
            self._pairs = [pair for pair in pool.map(decode, plans) if min(d.std() for d in pair.details) > BLANK]

    def likeness(self, cameras: Sequence[Camera], offsets: Floats) -> Floats:
        """For each height added to the cameras. Blank or unrelated photos give 0."""
        table = [[pair.likeness(cameras, offset) for pair in self._pairs] or [0] for offset in offsets.tolist()]
        return np.asarray(np.mean(table, axis=1))

    def prefers(self, cameras: Sequence[Camera], others: Sequence[Camera]) -> bool:
        """Whether the photos clearly fit `cameras` better."""
        own, theirs = (self.likeness(flight, NEAR[::4]).max() for flight in (cameras, others))
        return bool(own > theirs + CLEARLY)

    def offset(self, cameras: Sequence[Camera]) -> float | None:
        """The metres that the cameras clearly lack. 0 if they agree with the cloud, None if the photos do not tell."""
        offsets, scores = NEAR, self.likeness(cameras, NEAR)
        level = scores[np.abs(NEAR) < LEAST_OFFSET / 2].max()
        if scores.max() < 1.3 * ALIKE or scores.argmax() in (0, len(NEAR) - 1):
            offsets = FAR[self.likeness(cameras, FAR).argmax()] + NEAR / 2.5
            scores = self.likeness(cameras, offsets)
        best = float(offsets[scores.argmax()])
        if scores.max() < ALIKE:
            return None
        return best if abs(best) >= LEAST_OFFSET and scores.max() - level > CLEARLY else 0


def aim_of(camera: Camera, space: Occupancy) -> tuple[Floats, float] | None:
    """About where a camera's axis meets the cloud, and how far off. None if it looks at the horizon, or at no cloud."""
    position, axis = camera.position, camera.rotation[2] / np.linalg.norm(camera.rotation[2])
    below = space.within(np.r_[position[:2] - 100, position[:2] + 100]).surface(200)
    if not len(below) or axis[2] > -0.3:
        return None
    height = position[2] - np.median(below[:, 2])
    reach = float((height if height > 2 else USUAL_HEIGHT) / -axis[2])
    return position + reach * axis, reach


def plan_pairs(
    cameras: list[Camera], space: Occupancy, among: Sequence[int], present: Sequence[int], tries: int
) -> Iterator[_Plan]:
    """Some of the photos `among`, at random, each with a neighbour that is `present`."""
    positions, axes = np.array([c.position for c in cameras]), np.array([c.rotation[2] for c in cameras])
    readable = np.isin(np.arange(len(cameras)), present)
    for index in np.random.default_rng(0).permutation(among).tolist()[:tries]:
        if (aim := aim_of(cameras[index], space)) and (plan := _plan(index, aim[1], positions, axes, readable, space)):
            yield plan


def _plan(index: int, reach: float, positions: Floats, axes: Floats, readable: Mask, space: Occupancy) -> _Plan | None:
    """With the camera that looks the same way from about the best distance."""
    position, axis = positions[index], axes[index] / np.linalg.norm(axes[index])
    lines = position + reach * axis - positions
    lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-9
    aim = (lines * axes).sum(1) / np.linalg.norm(axes, axis=1)
    parallax = np.arccos((lines @ axis).clip(-1, 1))
    costs = np.where(readable & (aim > 0.8) & (parallax > PARALLAX / 4), np.abs(parallax - PARALLAX) + 1 - aim, np.inf)
    middle = position[:2] + reach * axis[:2]
    points = space.within(np.r_[middle - max(0.8 * reach, 20), middle + max(0.8 * reach, 20)]).surface(POINTS)
    if costs.min() > 2 * PARALLAX or len(points) < LEAST_POINTS:
        return None
    return (index, int(costs.argmin())), points, reach


def _detail(camera: Camera, folder: Path, reach: float) -> Floats:
    zoom = np.clip(reach / camera.lens.focal[0] / VOXEL, 200 / max(camera.lens.size), 1000 / max(camera.lens.size))
    size = zoomed(camera.lens.size, min(1, float(zoom)))
    grey = resize(read_image(folder / camera.photo, size), size).mean(2, dtype=np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 5))
