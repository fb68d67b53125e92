"""Wires: thin, straight, roughly level runs of points that come from outside an object's area."""

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Mask
from penet.survey.voxels import thinned

TUBE = 0.15  # metres from a wire's line within which points belong to it
LEAST_LENGTH = 3.0
LONGEST_GAP = 1.5
STEEPEST = 0.6  # the sine of the slope


def on_wires(points: Floats, outside: Mask) -> Mask:
    """Follow each wire inwards from the points `outside`. A boom is as thin, but does not reach that far."""
    wire = np.zeros(len(points), bool)
    coarse = thinned(points, TUBE)
    seeds = thinned(points[outside], 2 * TUBE)
    if len(coarse) < 8 or not len(seeds):
        return wire
    directions, straight = _directions(coarse[KDTree(coarse).query(seeds, 7)[1]])
    likely = straight & (np.abs(directions[:, 2]) < STEEPEST)
    seeds, directions = seeds[likely], directions[likely]
    while len(seeds):
        done = np.arange(len(seeds)) == 0
        if line := _follow(coarse, seeds[0], directions[0]):
            wire |= _offsets(points, *line)[1] < TUBE
            done |= _offsets(seeds, *line)[1] < TUBE
        seeds, directions = seeds[~done], directions[~done]
    return wire


def _directions(groups: Floats) -> tuple[Floats, Mask]:
    """The main axis of each (K, 3) group, and whether the group is a line."""
    centred = groups - groups.mean(-2, keepdims=True)
    spread, axes = np.linalg.eigh(centred.swapaxes(-1, -2) @ centred)
    return axes[..., 2], spread[..., 1] < 0.15 * spread[..., 2]


def _offsets(points: Floats, origin: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """Distances along and from a line."""
    relative = points - origin
    along = relative @ direction
    return along, np.sqrt(np.maximum(np.einsum("ij,ij->i", relative, relative) - along**2, 0))


def _follow(points: Floats, origin: Floats, direction: Floats) -> tuple[Floats, Floats] | None:
    """Refit the line over ever longer stretches. None unless it ends up long, unbroken, and in open air."""
    for reach in (1.0, 2.0, 3.5, 5.0):
        along, away = _offsets(points, origin, direction)
        near = np.abs(along) < reach
        on_line = near & (away < TUBE)
        if on_line.sum() < 3 or (near & (away < 2.5 * TUBE)).sum() > 1.7 * on_line.sum():
            return None
        middle, direction = points[on_line].mean(0), _directions(points[on_line])[0]
        origin = middle + ((origin - middle) @ direction) * direction
    stations = np.sort(along[on_line])
    runs = np.split(stations, np.flatnonzero(np.diff(stations) > LONGEST_GAP) + 1)
    return (origin, direction) if max(map(np.ptp, runs)) >= LEAST_LENGTH else None
