"""The coco protocol: COCO AP with up to 500 detections an image and class."""

from collections.abc import Mapping
from typing import Any

import hotcoco
import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, sides
from penet.core.labelled import LabelledImage, LabelSet
from penet.evaluation.matching import Pooled, best_threshold
from penet.formats import coco

MONITOR = "AP"
MAX_DETECTIONS = 500
_EXACT = 12  # decimals


def counted(image: LabelledImage, found: Boxes) -> tuple[Boxes, Boxes]:
    """The true boxes, and the detections of the classes that the image's set labels."""
    return image.boxes, found[~np.isin(found.labels, image.unlabelled)] if image.unlabelled else found


def score(truth: LabelSet, detections: Mapping[int, Boxes]) -> dict[str, Any]:
    """Metrics in percent, for `detections` by image id. A class or size with no true box has None."""
    labels = coco.to_dict(truth, _EXACT)
    pairs = [counted(image, detections.get(image.id, Boxes.empty())) for image in truth.images]
    pooled = Pooled.of(pairs)
    found, ids = pooled.found, np.array([image.id for image in truth.images])[pooled.found_image]
    categories = np.take(truth.taxonomy.ids, found.labels)
    rows = np.column_stack([ids, found.xyxy[:, :2], sides(found.xyxy).round(_EXACT), found.confidence, categories])
    reference = hotcoco.COCO(labels)
    results = reference.loadRes(rows[np.take(truth.taxonomy.scored, found.labels)])
    evaluation = hotcoco.COCOeval(reference, results, "bbox")
    evaluation.params.maxDets = [MAX_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.asarray((evaluation.eval or {})["precision"])[..., 0]  # IoU, recall, class, size
    names = [category["name"] for category in sorted(labels["categories"], key=lambda category: category["id"])]
    return {
        "protocol": "coco",
        **_summary(precision[..., 0]),
        **{f"AP_{size}": _mean(precision[..., index]) for index, size in enumerate(("small", "medium", "large"), 1)},
        "threshold": _threshold(pooled),
        "images": len(truth.images),
        "classes": {name: _summary(precision[:, :, index, 0]) for index, name in enumerate(names)},
    }


def headline(metrics: dict[str, Any]) -> str:
    figures = ", ".join(
        f"{name} {metrics[name]:.2f}" for name in ("AP", "AP50", "AP75") if metrics.get(name) is not None
    )
    return f"{figures} ({metrics['protocol']} protocol, {metrics['images']} images)"


def _threshold(pooled: Pooled) -> float | None:
    """The least score that gives the highest F1 at IoU 0.5, over all classes."""
    order = pooled.found.ranking
    threshold, _, recall = best_threshold(
        pooled.found.confidence[order], pooled.match(0.5)[order] >= 0, len(pooled.true)
    )
    return round(threshold, 3) if recall else None


def _summary(precision: Floats) -> dict[str, float | None]:
    return {"AP": _mean(precision), "AP50": _mean(precision[0]), "AP75": _mean(precision[5])}


def _mean(precision: Floats) -> float | None:
    defined = precision[precision > -1]
    return round(100 * float(defined.mean()), 4) if defined.size else None
