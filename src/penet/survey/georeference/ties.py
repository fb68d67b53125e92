"""Tie points: what pairs of posed photos show, placed by their cameras alone."""

from pathlib import Path

import numpy as np

from penet.core.arrays import Floats
from penet.core.parallel import forked_map
from penet.core.terminal import track
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.georeference.likeness import plan_pairs
from penet.survey.posing.features import SIDE, Features, find_features, match

TRIES = 200  # photos for which a partner is sought
SLACK = 3.0  # pixels, at the size of matching, by which two rays may miss each other
LEAST_PARALLAX = 0.08  # radians; with less, a point's distance is too rough


class Matcher:
    """Matches pairs of photos all over the cloud, as they are asked for."""

    def __init__(self, cameras: list[Camera], folder: Path, space: Occupancy) -> None:
        self._cameras = cameras
        self._folder = folder
        present = [index for index, c in enumerate(cameras) if not c.guess and (folder / c.photo).is_file()]
        self._plans = plan_pairs(cameras, space, present, present, TRIES)
        self._features: dict[int, Features] = {}
        self._ties: dict[frozenset[int], Floats] = {}

    def ties(self, count: int) -> Floats:
        """Those of the first `count` pairs."""
        pairs: list[frozenset[int]] = []
        while len(self._ties) + len(pairs) < count and (plan := next(self._plans, None)):
            if (pair := frozenset(plan[0])) not in self._ties and pair not in pairs:
                pairs.append(pair)
        new = sorted(frozenset().union(*pairs) - self._features.keys())
        found = track(forked_map(self._find, new), "Checking the cameras against the cloud", len(new))
        self._features |= zip(new, found, strict=True)
        for pair in pairs:
            one, other = sorted(pair)
            cameras = self._cameras[one], self._cameras[other]
            self._ties[pair] = triangulate(cameras, (self._features[one], self._features[other]))
        return np.vstack([np.zeros((0, 3)), *self._ties.values()])

    def _find(self, index: int) -> Features:
        camera = self._cameras[index]
        return find_features(self._folder / camera.photo, camera.lens.size)


def triangulate(cameras: tuple[Camera, Camera], features: tuple[Features, Features]) -> Floats:
    """The poses are known, so a feature is only compared with those along its epipolar line."""
    one, other = map(_rays, cameras, features, strict=True)
    base = cameras[1].position - cameras[0].position
    normals = np.cross(base, one)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    slack = SLACK * max(cameras[1].lens.size) / SIDE / cameras[1].lens.focal[0]
    allowed = np.abs(normals.astype(np.float32) @ other.T.astype(np.float32)) < slack
    rows, columns = match(*features, allowed).T
    one, other = one[rows], other[columns]
    cosines = (one * other).sum(1)
    sines = (1 - cosines**2).clip(1e-12)
    near = (one @ base - cosines * (other @ base)) / sines
    far = (cosines * (one @ base) - other @ base) / sines
    points = cameras[0].position + (near[:, None] * one + base + far[:, None] * other) / 2
    return np.asarray(points[(near > 0) & (far > 0) & (sines > LEAST_PARALLAX**2)])


def _rays(camera: Camera, features: Features) -> Floats:
    rays = camera.lens.undistort(features.places * camera.lens.size)
    directions = np.column_stack([rays, np.ones(len(rays))]) @ np.linalg.inv(camera.rotation).T
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))
