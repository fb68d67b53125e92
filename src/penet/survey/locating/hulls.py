"""Each object as a few corners whose hull touches the edges of all its boxes.

A box's middle is no fixed point of a pole with a boom. The lowest corners of its hull are its foot.
"""

import numpy as np

from penet.core.arrays import Floats
from penet.survey.locating.sightings import Sightings
from penet.survey.locating.tracks import JITTER, Track

ROUNDS = 25
_CORNERS = np.array([(x, y, z) for z in (-1, 1) for x in (-1, 1) for y in (-1, 1)])
STIFFNESS = 0.5  # of a corner in each round, in edges
SHRINK = 0.02  # the pull on a corner toward the others at its end, in edges: one that no edge holds folds away


def fit_hulls(seen: Sightings, tracks: list[Track]) -> tuple[Floats, Floats]:
    """(N, 8, 3) corners about each track's centre, and (N, 8) how many edges hold each."""
    members = np.concatenate([track.members for track in tracks])
    owner = np.repeat(np.arange(len(tracks)), [len(track.members) for track in tracks])
    row, edge = np.nonzero(~seen.cut[members])
    normals, owner = seen.normals[members[row], edge], owner[row]
    lines = seen.anchors[members[row], edge] - np.array([track.centre for track in tracks])[owner]
    reach = np.einsum("ij,ij->i", normals, lines)
    noise = 2 * JITTER * seen.pixel[members[row]] * np.linalg.norm(lines, axis=1)
    noise += 0.01 * np.array([track.size for track in tracks])[owner]
    corners, outer = (
        np.array([_start(track) for track in tracks]),
        (normals[:, :, None] * normals[:, None]).reshape(-1, 9),
    )
    for _ in range(ROUNDS):
        reached = np.einsum("ikj,ij->ik", corners[owner], normals)
        misses, holder = reach - reached.max(1), owner * 8 + reached.argmax(1)
        weights = 1 / np.sqrt(1 + (misses / noise) ** 2)
        sums = np.column_stack([weights, outer * weights[:, None], normals * (weights * misses)[:, None]])
        sums = np.stack([np.bincount(holder, column, 8 * len(tracks)) for column in sums.T], -1).reshape(-1, 8, 13)
        ends = corners.reshape(-1, 2, 4, 3)
        pull = SHRINK * (ends.mean(2, keepdims=True) - ends).reshape(-1, 8, 3)
        matrices = sums[..., 1:10].reshape(-1, 8, 3, 3) + STIFFNESS * np.eye(3)
        corners = corners + np.linalg.solve(matrices, (sums[..., 10:] + pull)[..., None])[..., 0]
    return corners, sums[..., 0]


def _start(track: Track) -> Floats:
    """The upright box that the track's series suggests, with its own bottom and top."""
    height, radius, cosine, sine, _, _, east, north, wider = track.shape[3:12]
    angle, stretch = np.arctan2(sine, cosine) / 2, np.hypot(cosine, sine)
    half = (0.85 * (radius + wider * _CORNERS[:, 2:]) + (stretch, -stretch)).clip(0.01 * track.size)
    plan = _CORNERS[:, :2] * half @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return np.column_stack([plan + _CORNERS[:, 2:] * (east, north), _CORNERS[:, 2] * max(height, 0.02 * track.size)])
