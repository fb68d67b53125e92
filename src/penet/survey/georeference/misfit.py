"""Measuring how far the cameras are off the cloud, with no more work than the answer needs, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from penet.core.arrays import Floats
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.georeference.colours import fit_colours
from penet.survey.georeference.moves import Move
from penet.survey.georeference.reconcile import Reconciled
from penet.survey.georeference.shapes import LEAST_TIES, Fit, fit_shape, height_gap

PAIRS = (3, 16)  # of photos: enough to confirm that a survey agrees, and to measure one that does not
REACHES = (4.2, 12.0)  # metres in plan that are searched, the second only if the first gives no answer
LEAST = 0.25  # metres; a smaller misfit is within the measurement's own error


@dataclass(frozen=True, eq=False)
class Misfit:
    move: Move  # the best guess at what brings the cameras onto the cloud
    size: float  # metres by which that moves what the photos show; 0 if they agree, as far as can be told
    is_height_clear: bool
    is_plan_clear: bool
    is_plan_off: bool = False  # though perhaps not clear by how much
    cameras: list[Camera] | None = None  # where each has its own correction


def measure(cameras: list[Camera], folder: Path, site: Reconciled, space: Occupancy, lift: float | None) -> Misfit:
    """`lift` is what the photos' likeness says of the heights, if anything."""
    middle = np.mean([camera.position for camera in cameras], 0)
    if (gap := height_gap(site.ties, space)) is not None:
        lift = gap
    fit, ties = None, site.ties
    for ties in _ties(cameras, folder, space, lift or 0, site.ties):
        fit = fit_shape(ties, space, REACHES[0])
        if fit and fit.is_clear and fit.misfit < LEAST:
            return Misfit(Move(middle), 0, True, True)
    if fit and fit.is_clear and not fit.move.values[3:].any():
        return _of_shape(fit)
    if fit:
        lift = float(fit.level.shift[2])
    if lift is not None:
        rise = Move.by(middle, np.array([0, 0, lift]))
        if coloured := fit_colours([rise.camera(camera) for camera in cameras], folder, site, space):
            move = Move(coloured.move.centre - rise.shift, coloured.move.values + rise.values)
            size = float(np.hypot(coloured.misfit, move.shift[2]))
            return Misfit(move, size * (size >= LEAST), True, True, True, coloured.cameras)
    if fit and not fit.is_clear and (wide := fit_shape(ties, space, REACHES[1])) and wide.is_clear:
        fit = wide
    if fit:
        return _of_shape(fit)
    return Misfit(Move.by(middle, np.array([0, 0, lift or 0])), abs(lift or 0), lift is not None, False)


def _of_shape(fit: Fit) -> Misfit:
    if fit.is_plan_off:
        return Misfit(fit.move, fit.misfit * (fit.misfit >= LEAST), True, fit.is_clear, True)
    height = abs(float(fit.level.shift[2]))
    return Misfit(fit.level, height * (height >= LEAST and fit.is_better), True, fit.is_clear)


def _ties(cameras: list[Camera], folder: Path, space: Occupancy, lift: float, known: Floats) -> Iterator[Floats]:
    """More and more of them."""
    from penet.survey.georeference.ties import Matcher  # pycolmap is slow to import

    rise = np.array([0, 0, lift])
    matcher = Matcher([replace(camera, position=camera.position + rise) for camera in cameras], folder, space)
    for count in PAIRS:
        yield (ties := np.vstack([known, matcher.ties(count) - rise]))
        if len(ties) < LEAST_TIES / 3:  # the photos are blank, or of water
            return
