"""Each object as a few corners whose hull touches the edges of all its boxes.

A box's middle is no fixed point of a pole with a boom. The lowest corners of its hull are its foot.
"""

import numpy as np

from penet.core.arrays import Floats
from penet.survey.locating.sightings import Sightings
from penet.survey.locating.tracks import Tracks
from penet.survey.locating.trials import JITTER, MISFIT

ROUNDS = 25
_CORNERS = np.array([(x, y, z) for z in (-1, 1) for x in (-1, 1) for y in (-1, 1)])
STIFFNESS = 0.5  # of a corner in each round, in edges
SHRINK = 0.02  # the pull on a corner toward the others at its end, in edges: one that no edge holds folds away
SLENDER = 1.25  # an object this many times as high as long stands on its lowest corners, not on its middle
_AT_ONCE = 3000  # boxes


def stances(seen: Sightings, tracks: Tracks) -> tuple[Floats, Floats, Floats]:
    """The feet, the heights, and the footprints' length, width and degrees from north: NaN for a slender object."""
    parts = np.split(np.arange(len(tracks)), np.flatnonzero(np.diff(tracks.counts.cumsum() // _AT_ONCE)) + 1)
    table = np.vstack([np.zeros((0, 7)), *(_stances(*_fit(seen, tracks[part])) for part in parts if len(part))])
    # Views from one side hardly show a lean or a height. There the hull gives way to the track's plainer shape.
    sigmas = np.hypot(MISFIT * tracks.size, 2 * seen.blur * tracks.reach) / tracks.bundle(seen)[1]
    table[:, :2] *= 1 - (sigmas / np.maximum(np.linalg.norm(table[:, :2], axis=1), sigmas))[:, None] ** 4
    plain = np.outer(tracks.shape[:, 3].clip(0.02 * tracks.size), (-1, 2))
    table[:, 2:4] = plain + (table[:, 2:4] - plain) / (1 + (sigmas / (0.08 * tracks.size))[:, None] ** 4)
    return tracks.centre + table[:, :3], table[:, 3], table[:, 4:]


def _fit(seen: Sightings, tracks: Tracks) -> tuple[Floats, Floats]:
    """(N, 8, 3) corners about each track's centre, and (N, 8) how many edges hold each."""
    owner, members = tracks.rows
    row, edge = np.nonzero(~seen.cut[members])
    normals, owner = seen.normals[members[row], edge], owner[row]
    lines = seen.anchors[members[row], edge] - tracks.centre[owner]
    reach = np.einsum("ij,ij->i", normals, lines)
    noise = 2 * np.hypot(JITTER * seen.pixel[members[row]], seen.blur) * np.linalg.norm(lines, axis=1)
    noise += 0.01 * tracks.size[owner]
    corners = _start(tracks)
    outer = (normals[:, :, None] * normals[:, None]).reshape(-1, 9).T
    for _ in range(ROUNDS):
        reached = (corners[owner] @ normals[..., None])[..., 0]
        corner = reached.argmax(1)
        misses, holder = reach - reached[np.arange(len(corner)), corner], owner * 8 + corner
        weights = 1 / np.sqrt(1 + (misses / noise) ** 2)
        columns = weights, *(outer * weights), *(normals.T * (weights * misses))
        sums = np.stack([np.bincount(holder, column, 8 * len(tracks)) for column in columns], -1).reshape(-1, 8, 13)
        ends = corners.reshape(-1, 2, 4, 3)
        pull = SHRINK * (ends.mean(2, keepdims=True) - ends).reshape(-1, 8, 3)
        matrices = sums[..., 1:10].reshape(-1, 8, 3, 3) + STIFFNESS * np.eye(3)
        corners = corners + np.linalg.solve(matrices, (sums[..., 10:] + pull)[..., None])[..., 0]
    return corners, sums[..., 0]


def _start(tracks: Tracks) -> Floats:
    """The upright box that each track's series suggests, with its own bottom and top."""
    height, radius, cosine, sine, _, _, east, north, wider = tracks.shape[:, 3:12].T[..., None]
    x, y, z = _CORNERS.T
    size, angle, stretch = tracks.size[:, None], np.arctan2(sine, cosine) / 2, np.hypot(cosine, sine)
    along = x * np.maximum(0.85 * (radius + wider * z) + stretch, 0.01 * size)
    across = y * np.maximum(0.85 * (radius + wider * z) - stretch, 0.01 * size)
    plan = (along + 1j * across) * np.exp(1j * angle)
    return np.stack([plan.real + z * east, plan.imag + z * north, z * np.maximum(height, 0.02 * size)], -1)


def _stances(corners: Floats, held: Floats) -> Floats:
    """(N, 7): the foot, the height and the footprint, from the corners that are held."""
    held = np.where((held > 0.5).sum(1, keepdims=True) > 1, held, held + 1)
    corners = np.where(held[..., None] > 0.5, corners, np.nan)
    bottom, top = np.nanmin(corners[..., 2], 1), np.nanmax(corners[..., 2], 1)
    plan = np.nan_to_num(corners[..., :2] - np.nanmean(corners[..., :2], 1, keepdims=True))
    axes = np.linalg.eigh(plan.swapaxes(1, 2) @ plan)[1][..., ::-1]
    along = corners[..., :2] @ axes
    first, last = np.nanmin(along, 1), np.nanmax(along, 1)
    weights = held * (corners[..., 2] <= (bottom + 0.15 * (top - bottom))[:, None])
    level = np.nansum(corners * weights[..., None], 1) / weights.sum(1, keepdims=True)
    is_slender = (top - bottom >= SLENDER * (last - first)[:, 0])[:, None]
    middle = (axes @ (first + last)[..., None])[..., 0] / 2
    footprint = np.column_stack([last - first, np.degrees(np.arctan2(*axes[..., 0].T)) % 180])
    place = np.where(is_slender, level[:, :2], middle)
    return np.column_stack([place, level[:, 2], top - level[:, 2], np.where(is_slender, np.nan, footprint)])
