"""The coco protocol: AP as pycocotools computes it, but for any number of detections in an image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, sides
from penet.core.labelled import LabelledImage, LabelSet
from penet.evaluation.matching import RECALLS, Pooled, best_threshold, most_inside, sampled_precisions

MONITOR = "AP"
THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # areas, both ends included


def counted(image: LabelledImage, found: Boxes) -> tuple[Boxes, Boxes]:
    """The true boxes, and the detections of the classes that the image's set labels."""
    return image.boxes, found[~np.isin(found.labels, image.unlabelled)] if image.unlabelled else found


def score(truth: LabelSet, detections: Mapping[int, Boxes]) -> dict[str, Any]:
    """Metrics in percent, for `detections` by image id. A class or size with no true box has None."""
    images = sorted(truth.images, key=lambda image: image.id)  # which settles the order of equal scores
    pairs = [counted(image, detections.get(image.id, Boxes.empty())) for image in images]
    pooled = Pooled.of(pairs)
    taxonomy = truth.taxonomy
    crowded = np.concatenate([most_inside(own, i.ignored, True) for i, (_, own) in zip(images, pairs, strict=True)])
    labels = sorted(np.flatnonzero(taxonomy.scored).tolist(), key=taxonomy.ids.__getitem__)
    order = pooled.found.ranking
    found_labels = pooled.found.labels[order]
    ranked = {label: order[found_labels == label] for label in labels}
    precision = _precisions(pooled, crowded, ranked, (0, np.inf))
    return {
        "protocol": "coco",
        **_summary(precision),
        **{f"AP_{size}": _mean(_precisions(pooled, crowded, ranked, limits)) for size, limits in SIZES.items()},
        "threshold": _threshold(pooled),
        "images": len(truth.images),
        "classes": {taxonomy.names[label]: _summary(precision[:, index]) for index, label in enumerate(labels)},
    }


def _precisions(pooled: Pooled, crowded: Floats, ranked: dict[int, Ints], limits: tuple[float, float]) -> Floats:
    """By IoU, class and recall, for objects of an area within `limits`; -1 for a class that has none.

    `crowded` is each detection's share inside a crowd of its class, and `ranked` each class's detections, best first.
    A detection that misses those objects is excused if it fits a crowd or another object, or is of another size.
    """
    wanted = _within(pooled.true, limits)
    sized = _within(pooled.found, limits)
    detection, box = pooled.pairs.T
    own = pooled.only(wanted[box])
    others = pooled.only(~wanted[box] & (pooled.overlaps > crowded[detection]))
    objects = np.bincount(pooled.true.labels[wanted], minlength=max(ranked, default=0) + 1).tolist()
    precision = np.full((len(THRESHOLDS), len(ranked), len(RECALLS)), -1.0)
    for row, least in enumerate(THRESHOLDS.tolist()):
        hits = own.match(least) >= 0
        counts = hits | (sized & (crowded < least) & (others.match(least, ~hits) < 0))
        for column, (label, order) in enumerate(ranked.items()):
            if objects[label]:
                precision[row, column] = sampled_precisions(hits[order[counts[order]]], objects[label])
    return precision


def _within(boxes: Boxes, limits: tuple[float, float]) -> Mask:
    areas = sides(boxes.xyxy).astype(float).round(9).prod(1)  # rounded, so that a side of 32 is 32 at any offset
    return np.asarray((areas >= limits[0]) & (areas <= limits[1]))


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
