"""A small change of place, attitude and scale that brings the cameras onto the cloud."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.survey.cameras.camera import Camera

# How far two solutions of one site usually differ, as standard deviations: metres, radians, and a share of the scale.
USUAL = np.array([5, 5, 5, 0.02, 0.02, 0.02, 0.02])


@dataclass(frozen=True, eq=False)
class Move:
    centre: Floats
    values: Floats = field(default_factory=lambda: np.zeros(7))  # the shift, the rotation vector, and the growth

    @classmethod
    def by(cls, centre: Floats, shift: Floats) -> Move:
        return cls(centre, np.r_[shift, np.zeros(4)])

    @property
    def shift(self) -> Floats:
        return self.values[:3]

    @property
    def turn(self) -> Floats:
        return np.asarray(Rotation.from_rotvec(self.values[3:6]).as_matrix())

    def __call__(self, points: Floats) -> Floats:
        return np.asarray((1 + self.values[6]) * (points - self.centre) @ self.turn.T + self.centre + self.shift)

    def camera(self, camera: Camera) -> Camera:
        return replace(camera, rotation=camera.rotation @ self.turn.T, position=self(camera.position))

    def slopes(self, points: Floats) -> Floats:
        """(N, 3, 7): how the moved points change with its values."""
        arms = points - self.centre
        turning = np.cross(np.eye(3), arms[:, None]).swapaxes(1, 2)
        return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning, arms[..., None]], 2)

    def improved(self, slopes: Floats, gaps: Floats, weights: Floats, usual: Floats = USUAL) -> Move:
        """One step of least squares that closes `gaps`. What they leave open stays near 0, as `usual` has it."""
        weighted = slopes.T * weights
        prior = 1 / np.maximum(usual, 1e-9) ** 2
        step = np.linalg.solve(weighted @ slopes + np.diag(prior), weighted @ gaps - prior * self.values)
        return Move(self.centre, (self.values + step) * (usual > 0))
