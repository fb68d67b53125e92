"""The report of `penet evaluate`: AP overall and by class, and detections beside labels on some photos."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.reports import pages

MOST_PHOTOS = 12


def evaluation_report(
    metrics: dict[str, Any], truth: LabelSet, detections: Mapping[int, Boxes], note: str | None
) -> str:
    # Scores mean little across detectors, so show as many detections as there are labels.
    scores = np.sort(Boxes.concatenate([detections.get(image.id, Boxes.empty()) for image in truth.images]).confidence)
    threshold = float(scores[-sum(len(image.boxes) for image in truth.images) :].min(initial=1))
    shown = pages.spread([image for image in truth.images if image.path.is_file()], MOST_PHOTOS)
    pictures = pages.pictures({i: _shapes(i, detections.get(i.id, Boxes.empty()), threshold, truth) for i in shown})
    return pages.render("evaluation.html", metrics=metrics, threshold=threshold, pictures=pictures, note=note)


def _shapes(image: LabelledImage, found: Boxes, threshold: float, truth: LabelSet) -> list[pages.Shape]:
    found, names = found[found.confidence >= threshold], truth.taxonomy.names
    texts = [f"{names[label]} {score:.2f}" for label, score in zip(found.labels, found.confidence, strict=True)]
    return (
        pages.shapes(image.ignored, "ignored", ["ignored"] * len(image.ignored))
        + pages.shapes(image.boxes, "true", [names[label] for label in image.boxes.labels])
        + pages.shapes(found, "found", texts)
    )
