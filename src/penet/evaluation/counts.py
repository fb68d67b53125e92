"""Counting: the threshold at which each class's count equals its labels', and how far counts are off."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.detection.thresholds import SAME_OBJECT, is_sure
from penet.evaluation import coco
from penet.evaluation.matching import Pooled, most_inside

LEAST_OBJECTS = 10  # of a class; with fewer, chance would choose its threshold
LEAST_PRECISION = 0.1  # under it, the count would be right only by adding boxes at random
CAUTION = 0.35  # for other photos, as false alarms cancel misses only where objects are as dense as they were
COLUMNS = ("image", "class", "labelled", "counted", "error")
Counted = Callable[[LabelledImage, Boxes], tuple[Boxes, Boxes]]


class Tally:
    """The labels and detections that a protocol counts. A crowd is no count, so its detections are left out too."""

    def __init__(self, truth: LabelSet, detections: Mapping[int, Boxes], counted: Counted = coco.counted) -> None:
        self.truth = truth
        self._pairs = [counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images]
        self._pooled = pooled = Pooled.of(self._pairs)
        self._hits = pooled.match(0.5) >= 0
        crowded = [most_inside(own, i.ignored, True) for i, (_, own) in zip(truth.images, self._pairs, strict=True)]
        self._counts = self._hits | (np.concatenate(crowded) < 0.5)
        self.labelled = self._table(pooled.true_image, pooled.true.labels) * truth.taxonomy.scored

    def _table(self, images: Ints, labels: Ints) -> Ints:
        table = np.zeros((len(self.truth.images), len(self.truth.taxonomy)), int)
        np.add.at(table, (images, labels), 1)
        return table

    def counted(self, least: Floats) -> Ints:
        """(images, classes), like `labelled`: the sure detections at these thresholds."""
        sure: Mask = np.concatenate([is_sure(own, least) for _, own in self._pairs]) & self._counts
        table = self._table(self._pooled.found_image[sure], self._pooled.found.labels[sure])
        return np.asarray(table * self.truth.taxonomy.scored)

    def thresholds(self, otherwise: Floats, caution: float = 0) -> dict[str, float]:
        """By name, for each class that has enough objects and is found at all. The others keep those `otherwise`.

        A count of N is uncertain by about its root, so the threshold is the middle of the scores that give counts so
        near. Where the scores of objects and of the background lie far apart, that is the middle of the gap.
        With `caution`, one that is below `otherwise` rises toward it by that share of its share of false alarms.
        """
        scores = self._pooled.found.confidence
        totals = {label: n for label, n in enumerate(self.labelled.sum(0).tolist()) if n >= LEAST_OBJECTS}
        trial = self._candidates(totals, otherwise)
        totals = {
            label: total
            for label, total in totals.items()
            if trial[label] and self._hits[trial[label][:total]].mean() >= LEAST_PRECISION
        }
        candidates = self._candidates(totals, otherwise)
        chosen = {}
        for label, total in totals.items():
            if ranked := candidates[label]:
                slack = int(math.sqrt(total) / 2)
                high = scores[ranked[min(total - slack, len(ranked)) - 1]]
                low = scores[ranked[total + slack]] if total + slack < len(ranked) else scores.min()
                even = max(float(high + low) / 2, 1e-6)
                pull = caution * (1 - self._hits[ranked[:total]].mean())
                raised = even * max(otherwise[label] / even, 1) ** pull
                chosen[self.truth.taxonomy.names[label]] = round(float(raised), 4)
        return chosen

    def _candidates(self, totals: dict[int, int], otherwise: Floats) -> dict[int, list[int]]:
        """Each class's detections, best first, less those of objects that a likelier class has counted already.

        The classes compete for objects, so all thresholds fall together, and each stops when its class is complete.
        """
        found = self._pooled.found
        reaches = (found.confidence >= otherwise[found.labels]).tolist()
        labels = found.labels.tolist()
        counts = self._counts.tolist()
        ranked = defaultdict[int, list[int]](list)
        beaten = set[int]()
        for index in found.ranking.tolist():
            if index not in beaten:
                label = labels[index]
                if len(ranked[label]) < totals[label] if label in totals else reaches[index]:
                    beaten.update(self._rivals.get(index, ()))
                if counts[index]:
                    ranked[label].append(index)
        return ranked

    @cached_property
    def _rivals(self) -> dict[int, list[int]]:
        """For each detection, the others of the same object."""
        pairs = Pooled.of([(own, own) for _, own in self._pairs], SAME_OBJECT).pairs
        rivals = defaultdict(list)
        for one, other in pairs[pairs[:, 0] != pairs[:, 1]].tolist():
            rivals[one].append(other)
        return rivals

    def score(self, counted: Ints, least: Floats) -> dict[str, Any]:
        """The figures of what was `counted` at the thresholds `least`: in all, and for each class that occurs."""
        best = self.thresholds(least)
        names = self.truth.taxonomy.names
        classes = {
            names[label]: {"threshold": float(least[label]), "best_threshold": best.get(names[label])}
            | _figures(self.labelled[:, label], counted[:, label])
            for label in np.flatnonzero((self.labelled + counted).any(0)).tolist()
        }
        return _figures(self.labelled.sum(1), counted.sum(1)) | {"classes": classes}

    def rows(self, counted: Ints) -> Iterator[tuple[str, str, int, int, int]]:
        """`COLUMNS` for each image and each class that is labelled or counted in it."""
        for image, label in np.argwhere(self.labelled + counted).tolist():
            true = int(self.labelled[image, label])
            found = int(counted[image, label])
            yield self.truth.images[image].name, self.truth.taxonomy.names[label], true, found, found - true


def _figures(labelled: Ints, counted: Ints) -> dict[str, Any]:
    """From each image's numbers. `bias` is in percent of the labels, and `error` is objects an image."""
    total = int(labelled.sum())
    return {
        "labelled": total,
        "counted": int(counted.sum()),
        "bias": round(100 * (int(counted.sum()) / total - 1), 2) if total else None,
        "error": round(float(np.abs(counted - labelled).mean()), 3),
    }
