"""Wires: thin, straight, roughly level runs of points that come from outside an object's area."""

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import thinned, tree_of

Line = tuple[Floats, Floats]  # a point on it, and its direction
STEEPEST = 0.6  # the sine of the slope
LEAST_LENGTH = 2.5  # metres
MOST_TRIES = 80
# In widths of the tube around a wire's line:
REACHES = (7, 14, 25, 40)  # the ever longer stretches to which the line is fitted
LONGEST_GAP = 14


def find_wires(points: Floats, outside: Mask, tube: float, above: float) -> tuple[list[Line], Floats | None]:
    """Follow each wire inwards from the points `outside`. A boom is as thin, but does not reach that far.

    Also gives the level direction in which most thin things run `above` a height, even if none could be followed.
    """
    coarse, seeds = thinned(points, tube), thinned(points[outside], 2 * tube)
    if len(coarse) < 12 or not len(seeds):
        return [], None
    tree = tree_of(coarse)
    neighbours = coarse[tree.query(seeds, 12)[1]]
    trials = [_directions(neighbours[:, :count]) for count in (5, 8, 12)]
    directions, thickness = (np.concatenate(part) for part in zip(*trials, strict=True))
    seeds = np.tile(seeds, (len(trials), 1))
    likely = np.flatnonzero((thickness < 0.2) & (np.abs(directions[:, 2]) < STEEPEST))
    likely = likely[np.argsort(thickness[likely])]
    thin, wires = directions[likely[seeds[likely, 2] > above][:MOST_TRIES]], []
    for _ in range(MOST_TRIES):
        if not len(likely):
            break
        seed, likely = likely[0], likely[1:]
        close = coarse[tree.query_ball_point(seeds[seed], (REACHES[0] + 1) * tube)]
        if _on_line(close, seeds[seed], directions[seed], REACHES[0], tube) is None:  # most fail here, and cheaply
            continue
        if line := _follow(coarse, seeds[seed], directions[seed], tube):
            wires.append(line)
            likely = likely[~on_wires(seeds[likely], [line], tube)]
    followed = [direction for origin, direction in wires if origin[2] > above]
    return wires, _course(np.array(followed) if followed else thin)


def _course(directions: Floats) -> Floats | None:
    if not len(directions):
        return None
    level = directions * (1, 1, 0) / np.hypot(*directions.T[:2])[:, None]
    agreeing = np.abs(level @ level.T) > 0.95
    best = level[agreeing[agreeing.sum(1).argmax()]]
    return np.asarray(np.linalg.eigh(best.T @ best)[1][:, 2])


def on_wires(points: Floats, wires: list[Line], tube: float) -> Mask:
    near = np.zeros(len(points), bool)
    for line in wires:
        near |= _offsets(points, *line)[1] < tube
    return near


def attachments(points: Floats, wires: list[Line], reach: float, beyond: float = 0) -> Floats:
    """Where each wire passes within `reach` of the points: the tip of the arm that holds it, which went with it."""
    tips = []
    for origin, direction in wires:
        along, away = _offsets(points, origin, direction)
        if beyond <= away.min(initial=np.inf) < reach:
            tips.append(origin + np.median(along[away < reach]) * direction)
    return np.reshape(tips, (-1, 3))


def _directions(groups: Floats) -> tuple[Floats, Floats]:
    """The main axis of each (K, 3) group, and its spread across that axis against its spread along it."""
    centred = groups - groups.mean(-2, keepdims=True)
    spread, axes = np.linalg.eigh(centred.swapaxes(-1, -2) @ centred)
    return axes[..., 2], spread[..., 1] / (spread[..., 2] + 1e-12)


def _offsets(points: Floats, origin: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """Distances along and from a line."""
    relative = points - origin
    along = relative @ direction
    return along, np.sqrt(np.maximum(np.einsum("ij,ij->i", relative, relative) - along**2, 0))


def _on_line(points: Floats, origin: Floats, direction: Floats, reach: float, tube: float) -> Floats | None:
    """The points on a stretch of a line. None unless they are in open air."""
    along, away = _offsets(points, origin, direction)
    near = np.abs(along) < reach * tube
    on_line = points[near & (away < tube)]
    return on_line if len(on_line) >= 3 and (near & (away < 2.5 * tube)).sum() <= 2 * len(on_line) else None


def _follow(points: Floats, origin: Floats, direction: Floats, tube: float) -> Line | None:
    """Refit the line over ever longer stretches. None unless it ends up long, unbroken, and in open air."""
    for reach in REACHES:
        if (on_line := _on_line(points, origin, direction, reach, tube)) is None:
            return None
        middle, direction = on_line.mean(0), _directions(on_line)[0]
        origin = middle + ((origin - middle) @ direction) * direction
        stations = np.sort((on_line - origin) @ direction)
    runs = np.split(stations, np.flatnonzero(np.diff(stations) > LONGEST_GAP * tube) + 1)
    return (origin, direction) if max(map(np.ptp, runs)) >= LEAST_LENGTH else None
