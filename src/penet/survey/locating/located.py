"""A located object: what it is, where it stands, and whether to believe it."""

from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Ints
from penet.core.boxes import areas
from penet.survey.locating.sightings import Sightings


@dataclass(frozen=True, eq=False)
class Located:
    label: int
    foot: Floats
    height: float  # NaN where no two views tell it
    footprint: tuple[float, float, float] | None  # length, width, and degrees from north; None for a slender object
    score: float
    uncertainty: float  # metres in plan, as a standard deviation
    views: Ints  # its detections, the best first
    flags: tuple[str, ...]
    rejected: str | None


class Ballot:
    """What the detections of an object say of it together."""

    def __init__(self, seen: Sightings) -> None:
        self._labels, self._scores = seen.boxes.labels, seen.boxes.confidence
        self._merit = self._scores * areas(seen.boxes.xyxy) ** 0.25 * np.where(seen.whole, 1, 0.1)

    def __call__(self, members: Ints) -> tuple[int, float, Ints]:
        """The class that most score went to, the mean score, and the members with the best first."""
        votes = np.bincount(self._labels[members], self._scores[members])
        views = members[np.argsort(-self._merit[members], kind="stable")]
        return int(votes.argmax()), float(votes.sum()) / len(members), views


def raised(conditions: dict[str, np.ndarray]) -> list[tuple[str, ...]]:
    """For each object, the names of the conditions that hold."""
    rows = np.column_stack(list(conditions.values())).tolist()
    return [tuple(name for name, holds in zip(conditions, row, strict=True) if holds) for row in rows]
