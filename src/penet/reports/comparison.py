"""The report of `penet compare-labels`: the figures, and each cloud's worst boxes."""

from typing import Any

import numpy as np

from penet.core.boxes import Boxes, bounds
from penet.core.provenance import Provenance
from penet.reports import pages
from penet.reports.pictures import Cut, Picture, cut_out, shapes
from penet.survey.labelling.comparison import Match

COLUMNS = ("cloud", "photo", "id", "class", "iou")
MOST_OBJECTS = 8  # of each cloud


def _weak(matches: list[Match], threshold: float) -> list[Match]:
    return sorted((one for one in matches if one.iou < threshold), key=lambda one: one.iou)


def weak_rows(matches: dict[str, list[Match]], threshold: float) -> list[dict[str, Any]]:
    return [
        dict(zip(COLUMNS, (cloud, one.image.name, one.object_id, one.name, round(one.iou, 3)), strict=True))
        for cloud in matches
        for one in _weak(matches[cloud], threshold)
    ]


def comparison_report(
    rows: list[dict[str, Any]], matches: dict[str, list[Match]], threshold: float, made_by: Provenance | None = None
) -> str:
    worst = {cloud: _one_an_object(_weak(matches[cloud], threshold))[:MOST_OBJECTS] for cloud in matches}
    cuts = {one: Cut.around(one.image, bounds(_boxes(one).xyxy.reshape(-1, 2))) for w in worst.values() for one in w}
    uris = cut_out(list(cuts.values()), pages.room_beside({}))

    def picture(one: Match) -> Picture:
        boxes = _boxes(one)
        drawn = shapes(boxes[:1], "true", ["reference"]) + shapes(boxes[1:], "found", ["variant"] * len(boxes[1:]))
        return Picture(f"{one.name} {one.object_id}: IoU {one.iou:.2f}", cuts[one].view, uris[cuts[one]], drawn)

    strips = {cloud: [picture(one) for one in weak if cuts[one] in uris] for cloud, weak in worst.items() if weak}
    return pages.render("comparison.html", {"strips": strips}, made_by, rows=rows, threshold=threshold, clouds=strips)


def _one_an_object(matches: list[Match]) -> list[Match]:
    firsts: dict[int | str, Match] = {}
    return [one for one in matches if firsts.setdefault(one.object_id, one) is one]


def _boxes(one: Match) -> Boxes:
    xyxy = np.array([one.reference] if one.made is None else [one.reference, one.made])
    return Boxes(xyxy, np.zeros(len(xyxy), int))
