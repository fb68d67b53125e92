"""What every vendor's reader returns."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.geo.frames import Frame
from penet.survey.cameras.camera import Camera


@dataclass(frozen=True, eq=False)
class Project:
    cameras: list[Camera]
    frame: Frame = field(default_factory=Frame)  # of the cameras
    exported: Frame | None = None  # of the clouds that the tool writes, where that is another
    offset: Floats | None = None  # what the tool takes off the coordinates of a PLY file
    notes: list[str] = field(default_factory=list)  # for the user, on cameras that were left out
    photos: Path | None = None  # their folder, where the photos are their own cameras
    ties: Floats = field(default_factory=lambda: np.zeros((0, 3)))  # points that matching those photos found
    accuracy: float = 0  # metres by which their GPS may have moved the whole flight in plan: a standard deviation


def from_opk(degrees: list[float]) -> Floats:
    """Omega, phi and kappa as a rotation from the world to the camera."""
    return np.asarray(Rotation.from_euler("XYZ", degrees, degrees=True).as_matrix().T)
