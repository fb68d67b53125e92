"""What CPEN is for: holding many of the objects in little of the image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import share_inside
from penet.core.labelled import LabelSet
from penet.detection.chips import covered_area

MONITOR = "gain"
HELD = 0.8  # a chip holds an object with this share inside it


def score(truth: LabelSet, chips: Mapping[int, Floats]) -> dict[str, Any]:
    """In percent: the objects held, the image area taken, and by how much the first exceeds the second."""
    held = [(share_inside(i.boxes.xyxy[:, None], chips[i.id]) >= HELD).any(1) for i in truth.images]
    coverage = 100 * float(np.concatenate(held).mean())
    area = 100 * float(np.mean([covered_area(chips[i.id]) / (i.size[0] * i.size[1]) for i in truth.images]))
    return {
        "protocol": "coverage",
        "coverage": round(coverage, 4),
        "area": round(area, 4),
        "gain": round(coverage - area, 4),
        "chips": round(float(np.mean([len(chips[image.id]) for image in truth.images])), 2),
        "images": len(truth.images),
    }


def headline(metrics: dict[str, Any]) -> str:
    return f"chips hold {metrics['coverage']:.1f}% of the objects in {metrics['area']:.1f}% of the image area"
