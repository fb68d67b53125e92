"""Where a detector goes wrong: curves, thresholds, confusions, and its worst mistakes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, areas
from penet.core.errors import UserError
from penet.core.labelled import LabelSet
from penet.evaluation.matching import Pooled, best_threshold, most_inside, sampled_precisions


@dataclass(frozen=True, eq=False)
class ClassCurve:
    objects: int
    precisions: Floats  # at `matching.RECALLS`
    threshold: float  # the least score that gives the highest F1
    precision: float
    recall: float


class Analysis:
    """At one IoU, on the boxes that the protocol counts."""

    def __init__(self, truth: LabelSet, detections: Mapping[int, Boxes], protocol: Any) -> None:
        self.least, by_class = getattr(protocol, "THRESHOLD", 0.5), not hasattr(protocol, "THRESHOLD")
        pairs = [protocol.counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images]
        self.truth, self.pooled = truth, Pooled.of(pairs)
        self.names = truth.taxonomy.names if by_class else ("vehicle",)
        true, found = self.pooled.true, self.pooled.found
        self.true_labels, self.found_labels = true.labels * by_class, found.labels * by_class
        self.hits = self.pooled.match(self.least, by_class=by_class) >= 0
        self.order = found.ranking
        # A detection in an ignored region is no false alarm.
        inside = [most_inside(own, image.ignored) for image, (_, own) in zip(truth.images, pairs, strict=True)]
        self.excused = (np.concatenate(inside) >= 0.5) & ~self.hits

    @cached_property
    def curves(self) -> dict[int, ClassCurve]:
        curves = {}
        for label in (k for k in np.unique(self.true_labels).tolist() if self.truth.taxonomy.scored[k]):
            own = self.order[(self.found_labels[self.order] == label) & ~self.excused[self.order]]
            hits, objects = self.hits[own], int((self.true_labels == label).sum())
            best = best_threshold(self.pooled.found.confidence[own], hits, objects)
            curves[label] = ClassCurve(objects, sampled_precisions(hits, objects), *best)
        return curves

    @cached_property
    def kept(self) -> Mask:
        """The detections that reach their class's threshold."""
        known = [curve.threshold for curve in self.curves.values() if curve.recall]
        thresholds = np.full(len(self.names), np.median(known) if known else 0.3)
        for label, curve in self.curves.items():
            thresholds[label] = curve.threshold if curve.recall else thresholds[label]
        return np.asarray(self.pooled.found.confidence >= thresholds[self.found_labels])

    @cached_property
    def _taken(self) -> Ints:
        """The true box, of any class, that each kept detection takes."""
        return self.pooled.match(self.least, self.kept, by_class=False)

    @cached_property
    def false_alarms(self) -> Ints:
        """Kept detections that fit no object of any class, the surest first."""
        fitting = np.zeros(len(self.kept), bool)
        fitting[self.pooled.pairs[self.pooled.overlaps >= self.least, 0]] = True
        return self.order[(self.kept & ~fitting & ~self.excused)[self.order]]

    @cached_property
    def misses(self) -> Ints:
        """Objects that no kept detection takes, the largest first."""
        missed = np.setdiff1d(np.flatnonzero(np.isin(self.true_labels, list(self.curves))), self._taken)
        return missed[np.argsort(-areas(self.pooled.true.xyxy[missed]), kind="stable")]

    def confusion(self) -> Ints:
        """Rows are true classes and columns detected ones. The last of each is the background."""
        matrix, hit = np.zeros((len(self.names) + 1,) * 2, int), self._taken >= 0
        np.add.at(matrix, (self.true_labels[self._taken[hit]], self.found_labels[hit]), 1)
        np.add.at(matrix[:, -1], self.true_labels[self.misses], 1)
        np.add.at(matrix[-1], self.found_labels[self.false_alarms], 1)
        return matrix

    def refuse_shifted_ids(self, source: object) -> None:
        """Well-placed boxes that nearly all carry the id next to the true one, in two classes or more."""
        taken = self.pooled.match(0.5, by_class=False)
        true, found = self.true_labels[taken[taken >= 0]], self.found_labels[taken >= 0]
        for shift in (1, -1):
            shifted = found == true + shift
            classes = (
                np.bincount(true[shifted], minlength=len(self.names)) > np.bincount(true, minlength=len(self.names)) / 2
            )
            if len(true) >= 10 and classes.sum() >= 2 and shifted.sum() > max(len(true) / 2, 4 * (found == true).sum()):
                label = np.bincount(true[shifted]).argmax()
                raise UserError(
                    f"The class ids of {source} look shifted by one: its boxes on {self.names[label]} say "
                    f"{self.names[label + shift]}, and so on. {'Subtract 1 from' if shift > 0 else 'Add 1 to'} each id."
                )
