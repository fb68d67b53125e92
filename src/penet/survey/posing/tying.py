"""Putting a matched model on the map, by its photos' tags.

GPS alone leaves a straight flight free to roll about its line. So the gimbal says which way is down, or failing
that the ground does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats, Ints
from penet.survey.cameras.camera import Camera
from penet.survey.posing.tags import NO_TILT

BAROMETER = 0.5  # metres: the standard deviation of heights within one flight, where the aircraft has one
LEVEL_GROUND = np.radians(5)
WINDOW = 60  # photos over which a model is taken not to bend or twist
_UP = np.array([0.0, 0, 1])


@dataclass(frozen=True, eq=False)
class Model:
    """Photos that match one another, and the points that they share."""

    members: Ints  # (N,) indices of the flight's cameras
    rotations: Floats  # (N, 3, 3), world to camera
    positions: Floats  # (N, 3)
    ties: Floats  # (M, 3)
    owners: Ints  # (M,) for each tie, the row of a photo that shows it


@dataclass(frozen=True, eq=False)
class Similarity:
    scale: float
    rotation: Floats
    shift: Floats
    doubt: Floats  # the standard deviations of its turn about x, y and z in radians, and of its scale as a share

    def __call__(self, points: Floats) -> Floats:
        return np.asarray(self.scale * points @ self.rotation.T + self.shift)


def deviations(camera: Camera) -> Floats:
    """Of a tagged position along x, y and z, against those of its neighbours."""
    assert camera.guess
    height = camera.guess.height if camera.above_take_off is None else min(camera.guess.height, BAROMETER)
    return np.array([camera.guess.plan, camera.guess.plan, height])


class Anchors:
    """What the tags say of one model: where its photos are, and two directions for each."""

    def __init__(self, model: Model, cameras: list[Camera]) -> None:
        tagged = [cameras[index] for index in model.members]
        self._model = model
        self._places = np.array([camera.position for camera in tagged])
        self._deviations = np.array([deviations(camera) for camera in tagged])
        tilts, headings = np.array([(c.guess.tilt, c.guess.heading) for c in tagged if c.guess]).T
        # The world's axes as each photo's tags have them, in the model's frame.
        axes = model.rotations.swapaxes(1, 2) @ np.array([camera.rotation for camera in tagged])
        is_blind = tilts >= np.radians(NO_TILT)
        if is_blind.all():
            axes[..., 2] = _ground_normal(model)
            tilts = np.full(len(tilts), LEVEL_GROUND)
        self._directions = np.stack([axes[..., 2], axes[..., 1]], 1)
        self._wanted = np.broadcast_to([_UP, (0, 1, 0)], self._directions.shape)
        self._spreads = np.column_stack([tilts, 4 * headings])  # a compass is often far worse than its maker says

    def fit(self, weights: Floats | None = None, rows: Ints | slice = slice(None)) -> Similarity:
        """By robust least squares. A gimbal's error is mostly a bias, so all its readings count as one."""
        own, places, deviations = self._model.positions[rows], self._places[rows], self._deviations[rows]
        weights = np.ones(len(own)) if weights is None else weights
        directions, wanted = self._directions[rows].reshape(-1, 3), self._wanted[rows].reshape(-1, 3)
        spreads = self._spreads[rows].reshape(-1, 1)
        shares = np.repeat(weights / weights.sum(), 2)[:, None]

        middle, shift = np.average(own, 0, weights), np.average(places, 0, weights)
        own = own - middle
        scale = float(np.linalg.norm(places - shift) / np.linalg.norm(own)) or 1
        trust = np.r_[weights / deviations[:, 0] ** 2, (shares / spreads**2).ravel()]
        turn = Rotation.align_vectors(np.vstack([places - shift, wanted]), np.vstack([scale * own, directions]), trust)[
            0
        ]
        for _ in range(8):
            arms, pointers = scale * turn.apply(own), turn.apply(directions)
            slopes = np.zeros((3 * len(own), 3, 7))
            slopes[..., :3] = np.cross(np.eye(3), np.vstack([arms, pointers])[:, None]).swapaxes(1, 2)
            slopes[: len(own), :, 3] = arms
            slopes[: len(own), :, 4:] = np.eye(3)
            gaps = np.vstack([places - shift - arms, wanted - pointers])
            sigmas = np.vstack([deviations, spreads.repeat(3, 1)])
            # An RTK receiver may overstate its accuracy for every photo, and that makes none of them an outlier.
            sizes = ((gaps / sigmas) ** 2).sum(1, keepdims=True)
            sizes[: len(own)] /= max(1, np.median(sizes[: len(own)]) / 3)
            roots = np.sqrt(np.vstack([weights[:, None], shares]) / (1 + sizes / 9)) / sigmas
            system = (slopes * roots[..., None]).reshape(-1, 7)
            covariance = np.linalg.inv(system.T @ system + 1e-9 * np.eye(7))
            step = covariance @ system.T @ (gaps * roots).ravel()
            turn = Rotation.from_rotvec(step[:3]) * turn
            scale *= float(np.exp(step[3].clip(-1, 1)))
            shift = shift + step[4:]
        return Similarity(
            scale, turn.as_matrix(), shift - scale * turn.apply(middle), np.sqrt(covariance.diagonal()[:4])
        )


def tied(model: Model, cameras: list[Camera]) -> tuple[Model, Floats]:
    """The model on the map, and the `doubt` of that. Each photo of a long flight is tied by those around it."""
    anchors = Anchors(model, cameras)
    if len(model.members) <= WINDOW:
        fits = [anchors.fit()] * len(model.members)
    else:
        distances, near = KDTree(model.positions).query(model.positions, WINDOW)
        weights = np.cos(np.pi / 2 * distances / (1.001 * distances[:, -1:] + 1e-9)) ** 2
        fits = list(map(anchors.fit, weights, near, strict=True))
    rotations = model.rotations @ np.array([fit.rotation.T for fit in fits])
    positions = np.array([fit(position) for fit, position in zip(fits, model.positions, strict=True)])
    ties = np.reshape([fits[owner](tie) for owner, tie in zip(model.owners, model.ties, strict=True)], (-1, 3))
    return Model(model.members, rotations, positions, ties, model.owners), np.median([fit.doubt for fit in fits], 0)


def _ground_normal(model: Model) -> Floats:
    """(N, 3): of the plane through most of the ties around each photo, towards the camera."""
    near = KDTree(model.ties).query(model.positions, range(1, min(len(model.ties), 2000) + 1))[1]
    normals = []
    for position, points in zip(model.positions, (model.ties[rows] for rows in near), strict=True):
        kept = points
        for _ in range(4):
            middle = kept.mean(0)
            normal = np.linalg.eigh(np.cov(kept.T))[1][:, 0]
            heights = np.abs((points - middle) @ normal)
            kept = points[heights <= np.percentile(heights, 60)]
        normals.append(normal * np.sign((position - middle) @ normal))
    return np.array(normals)
