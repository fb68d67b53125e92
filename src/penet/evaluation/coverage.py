"""What CPEN is for: holding many of the objects in little of the image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes, sides
from penet.core.labelled import LabelledImage, LabelSet
from penet.detection.chips import LARGE, covered_area
from penet.detection.spec import Spec
from penet.detection.stages import CHIP_SCORE, Chips, InferenceConfig, choose_chips
from penet.evaluation.matching import most_inside

MONITOR = "gain"
HELD = 0.8  # a chip holds an object with this share inside it
CHIP_SCORES = (CHIP_SCORE[True], 0.22, 0.15, 0.1)
LEAST_HELD = (0.9, 0.55)  # of the small objects, and of the large ones


def score(truth: LabelSet, chips: Mapping[int, Floats]) -> dict[str, Any]:
    """In percent: the objects held, the image area taken, and by how much the first exceeds the second."""
    held = [_held(i, chips[i.id]) for i in truth.images]
    coverage = 100 * float(np.concatenate(held).sum()) / max(1, sum(map(len, held)))
    area = 100 * float(np.mean([covered_area(chips[i.id]) / (i.size[0] * i.size[1]) for i in truth.images]))
    return {
        "protocol": "coverage",
        "coverage": round(coverage, 4),
        "area": round(area, 4),
        "gain": round(coverage - area, 4),
        "chips": round(float(np.mean([len(chips[image.id]) for image in truth.images])), 2),
        "images": len(truth.images),
    }


def windows(spec: Spec, image: LabelledImage, clusters: Boxes, chip_score: float | None = None) -> Floats:
    """Where FPEN would look, given what CPEN has found."""
    config = InferenceConfig(chip_score=chip_score or CHIP_SCORE[spec.fitted])
    return choose_chips(spec, clusters, image.size, config).windows(image.size, spec.scale.zoom)


def best_chip_score(spec: Spec, truth: LabelSet, clusters: Mapping[int, Boxes]) -> float:
    """The highest at which chips hold enough. With none it is 0, and prediction looks everywhere."""
    for chip_score in CHIP_SCORES:
        config = InferenceConfig(chip_score=chip_score)
        chips = [choose_chips(spec, clusters[image.id], image.size, config) for image in truth.images]
        if (np.array(shares_held(truth.images, chips, spec.scale.zoom)) >= LEAST_HELD).all():
            return chip_score
    return 0.0


def shares_held(images: Sequence[LabelledImage], chips: Sequence[Chips], zoom: float) -> tuple[float, float]:
    """Of the small objects, and of the large: the share that lies in a window at the zoom that suits it."""
    held = []
    large = []
    for image, own in zip(images, chips, strict=True):
        xyxy = image.boxes.xyxy
        nothing = own.close[:0]
        parts = Chips(own.close, nothing), Chips(nothing, own.far)
        close, far = (_held(image, part.windows(image.size, zoom)) for part in parts)
        large.append(sides(xyxy).max(1) * zoom >= LARGE)
        held.append(np.where(large[-1], far, close))
    found = np.concatenate(held)
    is_large = np.concatenate(large)
    small_share, large_share = (
        float(own.mean()) if len(own) >= 10 else 1 for own in (found[~is_large], found[is_large])
    )
    return small_share, large_share


def _held(image: LabelledImage, windows: Floats) -> Mask:
    return most_inside(image.boxes, Boxes.of(windows)) >= HELD


def headline(metrics: dict[str, Any]) -> str:
    return f"chips hold {metrics['coverage']:.1f}% of the objects in {metrics['area']:.1f}% of the image area"
