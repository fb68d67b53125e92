"""The visdrone protocol: what the official toolkit computes."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, sides
from penet.core.labelled import LabelledImage, LabelSet
from penet.evaluation.matching import Pooled, exact_area

MAX_DETECTIONS = 500
THRESHOLDS = np.arange(50, 100, 5) / 100
RECALL_AT = (1, 10, 100, 500)


def counted(image: LabelledImage, found: Boxes) -> tuple[Boxes, Boxes]:
    """The true boxes and the detections that are not half inside ignored regions."""
    if not len(image.ignored):
        return image.boxes, found[:MAX_DETECTIONS]
    width, height = image.size
    mask = np.zeros((height, width), np.uint8)
    for x, y, w, h in _whole(image.ignored.xyxy).tolist():
        mask[y - 1 : y + h, x - 1 : x + w] = 1
    sums = np.asarray(cv2.integral(mask), np.int32)

    def clear(boxes: Boxes) -> Boxes:
        x, y, w, h = _whole(boxes.xyxy).T
        x1, y1, x2, y2 = np.minimum([x, y, x + w, y + h], np.array([width, height] * 2)[:, None])
        is_clear: Mask = 2 * (sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]) < w * h
        return boxes[is_clear]

    return clear(image.boxes), clear(found)[:MAX_DETECTIONS]


def _whole(xyxy: Floats) -> Ints:
    """Left, top, width and height, rounded half up and at least 1."""
    return np.asarray(np.floor(np.hstack([xyxy[:, :2], sides(xyxy)]).round(6) + 0.5).clip(1).astype(int))


def score(truth: LabelSet, detections: Mapping[int, Boxes]) -> dict[str, Any]:
    """Each class weighs as much as the number of images that it occurs in."""
    pooled = Pooled.of([counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images])
    true, found, classes = pooled.true, pooled.found, len(truth.taxonomy)
    objects = np.bincount(true.labels, minlength=classes)
    occurrences = np.bincount(np.unique(pooled.true_image * classes + true.labels) % classes, minlength=classes)
    weights = occurrences * truth.taxonomy.scored / max(int(occurrences @ truth.taxonomy.scored), 1)
    order = found.ranking
    ranked = [order[found.labels[order] == label] for label in range(classes)]
    areas = np.zeros((len(THRESHOLDS), classes))
    for row, least in enumerate(THRESHOLDS):
        hits = pooled.match(least) >= 0
        areas[row] = [exact_area(hits[own], count) for own, count in zip(ranked, objects.tolist(), strict=True)]
    place = np.arange(len(found)) - np.searchsorted(pooled.found_image, pooled.found_image)
    recalls = {}
    for most in RECALL_AT:
        shares = np.mean([pooled.match(least, place < most) >= 0 for least in THRESHOLDS], axis=0)
        recall = np.bincount(found.labels, shares, classes) / objects.clip(1)
        recalls[f"AR{most}"] = round(100 * float(recall @ weights), 4)
    names = zip(truth.taxonomy.names, truth.taxonomy.scored, strict=True)
    by_class = {name: _summary(areas[:, k], objects[k] > 0) for k, (name, scored) in enumerate(names) if scored}
    return {
        "protocol": "visdrone",
        **_summary(areas @ weights),
        **recalls,
        "images": len(truth.images),
        "classes": by_class,
    }


def _summary(areas: Floats, defined: bool = True) -> dict[str, float | None]:
    figures = {"AP": areas.mean(), "AP50": areas[0], "AP75": areas[5]}
    return {name: round(float(value), 4) if defined else None for name, value in figures.items()}
