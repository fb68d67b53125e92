"""The paper's experiment: how well the labels from one cloud agree with those from a better one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import iou
from penet.core.labelled import LabelledImage, LabelSet
from penet.survey.labelling.pipeline import Labelling

IN_FRAME = 0.9  # a reference box counts if its object has this share in the frame


@dataclass(frozen=True, eq=False)
class Match:
    image: LabelledImage
    object_id: int | str
    name: str  # the class
    reference: Floats
    made: Floats | None

    @property
    def iou(self) -> float:
        return 0 if self.made is None else float(iou(self.reference, self.made))


def match(reference: LabelSet, labels: LabelSet) -> list[Match]:
    """Each reference box that counts, with the box of the same object in the same photo, be it a label or ignored.

    A region that only guesses at its object, and so has no visible share, is no box.
    """
    made = {
        (image.name, id_): xyxy
        for image in labels.images
        for id_, xyxy, (_, visible) in zip(image.objects, image.regions.xyxy, image.shares, strict=True)
        if visible
    }
    return [
        Match(image, id_, reference.taxonomy.names[label], xyxy, made.get((image.name, id_)))
        for image in reference.images
        for id_, label, xyxy, (in_frame, _) in zip(
            image.objects, image.boxes.labels, image.boxes.xyxy, image.shares, strict=False
        )
        if in_frame >= IN_FRAME
    ]


def figures(labelling: Labelling, matches: list[Match], threshold: float) -> dict[str, dict[str, Any]]:
    """By class. Densities and counts of points are medians over the objects."""
    rows = {}
    for name in labelling.labels.taxonomy.names:
        outcomes = [outcome for outcome in labelling.outcomes if outcome.mark.name == name]
        scores = np.array([one.iou for one in matches if one.name == name])
        rows[name] = {
            "mean_iou": round(float(scores.mean()), 4) if len(scores) else None,
            "compared": len(scores),
            "under_threshold": int((scores < threshold).sum()),
            "instances": sum(outcome.labels for outcome in outcomes),
            "objects": sum(bool(outcome.labels) for outcome in outcomes),
            "points_per_m2": round(float(np.median([outcome.finding.facts.density for outcome in outcomes])), 1),
            "points_per_object": int(np.median([len(outcome.finding.offsets) for outcome in outcomes])),
        }
    return rows
