"""Each class's curve and best threshold, on the boxes that a protocol counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import LabelSet
from penet.detection.thresholds import SHOW_SCORE, is_sure
from penet.evaluation.matching import Pooled, best_threshold, most_inside, sampled_precisions


@dataclass(frozen=True, eq=False)
class ClassCurve:
    objects: int
    precisions: Floats  # at `matching.RECALLS`
    threshold: float  # the least score that gives the highest F1
    precision: float
    recall: float


class Analysis:
    """At one IoU."""

    def __init__(self, truth: LabelSet, detections: Mapping[int, Boxes], protocol: Any) -> None:
        self.iou = getattr(protocol, "THRESHOLD", 0.5)
        self.by_class = by_class = not hasattr(protocol, "THRESHOLD")
        pairs = [protocol.counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images]
        self.truth, self.pooled = truth, Pooled.of(pairs)
        self.names = truth.taxonomy.names if by_class else ("vehicle",)
        true, found = self.pooled.true, self.pooled.found
        self.true_labels, self.found_labels = true.labels * by_class, found.labels * by_class
        self.hits = self.pooled.match(self.iou, by_class=by_class) >= 0
        self.order = found.ranking
        self._found = [own for _, own in pairs]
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

    @property
    def best_thresholds(self) -> Floats:
        """By label. A class that is never found gets the median of the others'."""
        known = {label: curve.threshold for label, curve in self.curves.items() if curve.recall}
        least = np.full(len(self.truth.taxonomy), np.median([*known.values()] or [SHOW_SCORE]))
        least[list(known)] = list(known.values())
        return least

    def sure(self, least: Floats) -> Mask:
        """The detections that a user sees at these thresholds."""
        scored = np.array(self.truth.taxonomy.scored)[self.pooled.found.labels]
        return np.asarray(np.concatenate([is_sure(own, least) for own in self._found]) & scored)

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
