"""Every mistake of a detector at given thresholds, each of one kind."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import iou
from penet.evaluation.analysis import Analysis

NEAR = 0.1  # the IoU from which a detection is taken to mean a label


class Kind(IntEnum):
    MISSED = 0
    FALSE_ALARM = 1
    WRONG_CLASS = 2
    POOR_BOX = 3
    DUPLICATE = 4

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False)
class Mistakes:
    """By image. `true` and `found` index the boxes of `analysis.pooled`, and are -1 for none."""

    analysis: Analysis
    least: Floats  # the thresholds, by label
    sure: Mask  # the detections that reach them
    taken: Ints  # the true box, of any class, that each detection takes
    kinds: Ints
    images: Ints
    true: Ints
    found: Ints

    @classmethod
    def of(cls, analysis: Analysis, least: Floats | None = None) -> Mistakes:
        """A detection takes a label of its own class if it can, then one of another, then one that it fits poorly."""
        pooled = analysis.pooled
        least = analysis.best_thresholds if least is None else least
        sure = analysis.sure(least)
        right = pooled.match(analysis.iou, sure, analysis.by_class)
        free = pooled.only(~np.isin(pooled.pairs[:, 1], right))
        taken = np.maximum(right, free.match(analysis.iou, sure & (right < 0), by_class=False))
        stray = np.flatnonzero(sure & (taken < 0) & ~analysis.excused)
        is_missed = _is_missed(analysis, taken)

        found, true = overlapping(analysis, stray, np.arange(len(pooled.true)))
        fits = iou(pooled.found.xyxy[found], pooled.true.xyxy[true]) >= analysis.iou
        is_kin = analysis.found_labels[found] == analysis.true_labels[true]
        poor = _one_each(found, true, is_kin & is_missed[true])
        twice = dict(zip(found[fits][::-1].tolist(), true[fits][::-1].tolist(), strict=True))
        rows = [(Kind.WRONG_CLASS, taken[index], index) for index in np.flatnonzero(taken != right).tolist()]
        rows += [(Kind.POOR_BOX, box, index) for index, box in poor.items()]
        rows += [(Kind.DUPLICATE, box, index) for index, box in twice.items() if index not in poor]
        rows += [(Kind.FALSE_ALARM, -1, index) for index in stray.tolist() if index not in poor and index not in twice]
        is_missed[list(poor.values())] = False
        rows += [(Kind.MISSED, box, -1) for box in np.flatnonzero(is_missed).tolist()]

        kinds, true, found = np.array(rows, int).reshape(-1, 3).T
        images = np.maximum(pick(pooled.true_image, true, -1), pick(pooled.found_image, found, -1))
        order = np.argsort(images, kind="stable")
        return cls(analysis, least, sure, taken, kinds[order], images[order], true[order], found[order])

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def labels(self) -> Ints:
        """The label's class, or for a false alarm the detection's."""
        own = pick(self.analysis.true_labels, self.true, -1)
        return np.where(own >= 0, own, pick(self.analysis.found_labels, self.found, -1))

    @property
    def scores(self) -> Floats:
        return pick(self.analysis.pooled.found.confidence, self.found, 0)

    @property
    def xyxy(self) -> Floats:
        """The box at fault: the detection, or the label that was missed."""
        pooled = self.analysis.pooled
        return np.vstack([pooled.found.xyxy, pooled.true.xyxy])[
            np.where(self.found >= 0, self.found, len(pooled.found) + self.true)
        ]

    def confusion(self) -> Ints:
        """Rows are true classes and columns detected ones. The last of each is the background."""
        analysis = self.analysis
        matrix = np.zeros((len(analysis.names) + 1,) * 2, int)
        counts = self.sure & ((self.taken >= 0) | ~analysis.excused)
        np.add.at(matrix, (pick(analysis.true_labels, self.taken[counts], -1), analysis.found_labels[counts]), 1)
        np.add.at(matrix[:, -1], analysis.true_labels[_is_missed(analysis, self.taken)], 1)
        return matrix


def pick(values: np.ndarray, indices: Ints, otherwise: float) -> np.ndarray:
    """`otherwise` where an index is -1."""
    return np.asarray(np.append(values, otherwise)[indices])


def _is_missed(analysis: Analysis, taken: Ints) -> Mask:
    is_missed = np.isin(analysis.true_labels, list(analysis.curves))
    is_missed[taken[taken >= 0]] = False
    return is_missed


def close_pairs(xyxy: Floats, images: Ints, others: Floats, other_images: Ints, least: float) -> Ints:
    """(2, N): the boxes of one image whose IoU is `least` or more, the best pair first."""
    pitch = 2 * max(np.abs(xyxy).max(initial=0), np.abs(others).max(initial=0)) + 1  # the images lie side by side
    first, second = (
        shapely.box(*(boxes + np.outer(owners * float(pitch), (1, 0, 1, 0))).T)
        for boxes, owners in ((xyxy, images), (others, other_images))
    )
    pairs = shapely.STRtree(second).query(first)
    overlaps = iou(xyxy[pairs[0]], others[pairs[1]])
    return np.asarray(pairs[:, np.argsort(-overlaps, kind="stable")[: (overlaps >= least).sum()]])


def overlapping(analysis: Analysis, found: Ints, true: Ints) -> tuple[Ints, Ints]:
    pooled = analysis.pooled
    one, other = close_pairs(
        pooled.found.xyxy[found], pooled.found_image[found], pooled.true.xyxy[true], pooled.true_image[true], NEAR
    )
    return found[one], true[other]


def _one_each(found: Ints, true: Ints, allowed: Mask) -> dict[int, int]:
    matched: dict[int, int] = {}
    taken = set()
    for index, box in zip(found[allowed].tolist(), true[allowed].tolist(), strict=True):
        if index not in matched and box not in taken:
            matched[index] = box
            taken.add(box)
    return matched
