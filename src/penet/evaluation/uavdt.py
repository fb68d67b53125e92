"""The uavdt protocol, as the official toolkit has it: one class, IoU 0.7, and all frames pooled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from penet.core.boxes import OUTWARD, Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.evaluation.matching import Pooled, centred_in, exact_area

THRESHOLD = 0.7
_UNIGNORED = ("M0209", "M0801")  # the toolkit skips their ignore areas


def counted(image: LabelledImage, found: Boxes) -> tuple[Boxes, Boxes]:
    """The true boxes, and the detections that are not strictly inside an ignore area."""
    if not len(image.ignored) or image.group in _UNIGNORED:
        return image.boxes, found
    box, area = centred_in(found.xyxy, image.ignored.xyxy).T
    inside = (found.xyxy[box] * OUTWARD < image.ignored.xyxy[area] * OUTWARD).all(1)
    return image.boxes, found[np.bincount(box[inside], minlength=len(found)) == 0]


def score(truth: LabelSet, detections: Mapping[int, Boxes]) -> dict[str, Any]:
    pooled = Pooled.of([counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images], THRESHOLD)
    hits = pooled.match(THRESHOLD, by_class=False)[pooled.found.ranking] >= 0
    return {"protocol": "uavdt", "AP": round(exact_area(hits, len(pooled.true)), 4), "images": len(truth.images)}
