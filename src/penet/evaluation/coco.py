"""The coco protocol: COCO AP with up to 500 detections an image and class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import hotcoco
import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import LabelSet
from penet.formats import coco

MONITOR = "AP"
MAX_DETECTIONS = 500
_EXACT = 12  # decimals


def score(truth: LabelSet, detections: Mapping[int, Boxes]) -> dict[str, Any]:
    """Metrics in percent, for `detections` by image id. A class or size with no true box has None."""
    labels = coco.to_dict(truth, _EXACT)
    if all(annotation["iscrowd"] for annotation in labels["annotations"]):
        raise UserError("The split has no labelled objects to score against. Choose another split.")
    nothing = Boxes.empty()
    found = (
        replace(i, boxes=detections.get(i.id, nothing), ignored=nothing, objects=(), shares=()) for i in truth.images
    )
    results = coco.to_dict(replace(truth, images=tuple(found)), _EXACT)
    evaluation = hotcoco.COCOeval(hotcoco.COCO(labels), hotcoco.COCO(results), "bbox")
    evaluation.params.maxDets = [MAX_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.asarray((evaluation.eval or {})["precision"])[..., 0]  # IoU, recall, class, size
    names = [category["name"] for category in sorted(labels["categories"], key=lambda category: category["id"])]
    return {
        "protocol": "coco",
        **_summary(precision[..., 0]),
        **{f"AP_{size}": _mean(precision[..., index]) for index, size in enumerate(("small", "medium", "large"), 1)},
        "images": len(truth.images),
        "classes": {name: _summary(precision[:, :, index, 0]) for index, name in enumerate(names)},
    }


def headline(metrics: dict[str, Any]) -> str:
    figures = ", ".join(f"{name} {metrics[name]:.2f}" for name in ("AP", "AP50", "AP75"))
    return f"{figures} (coco protocol, {metrics['images']} images)"


def _summary(precision: Floats) -> dict[str, float | None]:
    return {"AP": _mean(precision), "AP50": _mean(precision[0]), "AP75": _mean(precision[5])}


def _mean(precision: Floats) -> float | None:
    defined = precision[precision > -1]
    return round(100 * float(defined.mean()), 4) if defined.size else None
