"""The report of `penet evaluate`."""

from typing import Any

import numpy as np

from penet.core.arrays import Ints
from penet.core.boxes import Boxes, intersection
from penet.evaluation.analysis import Analysis
from penet.evaluation.matching import RECALLS
from penet.reports import pages
from penet.reports.drawing import colour_of
from penet.reports.pictures import Cut, cut_out

MOST_PHOTOS = 6
MOST_MISTAKES = 18  # of each kind, and at most two from one photo


def evaluation_report(metrics: dict[str, Any], by_size: dict[str, Any], analysis: Analysis, note: str | None) -> str:
    """`by_size` are the coco protocol's metrics, if it applies."""
    pooled, images = analysis.pooled, analysis.truth.images
    present = [index for index, image in enumerate(images) if image.path.is_file()]
    curves = {
        analysis.names[label]: vars(curve)
        | {"colour": "rgb({},{},{})".format(*(int(0.8 * part) for part in colour_of(label)))}
        | {
            "points": " ".join(
                f"{100 * x:.0f},{100 - 100 * y:.1f}" for x, y in zip(RECALLS, curve.precisions, strict=True)
            )
        }
        for label, curve in analysis.curves.items()
    }
    return pages.render(
        "evaluation.html",
        metrics=metrics,
        by_size=by_size,
        note=note,
        least=analysis.least,
        curves=curves,
        confusion=_confusion(analysis),
        misses=_mistakes(analysis, pooled.true, pooled.true_image, analysis.misses, present),
        false_alarms=_mistakes(analysis, pooled.found, pooled.found_image, analysis.false_alarms, present),
        pictures=pages.pictures({images[i]: _shapes(analysis, i) for i in pages.spread(present, MOST_PHOTOS)}),
    )


def _confusion(analysis: Analysis) -> dict[str, Any]:
    """Classes of one parent stand together."""
    matrix, parents = analysis.confusion(), [parent or "" for parent in analysis.truth.taxonomy.parents]
    used = [k for k in range(len(analysis.names)) if k in analysis.curves or matrix[:, k].any()]
    used.sort(key=lambda label: (not parents[label], parents[label]))
    return {
        "names": [analysis.names[label] for label in used],
        "parents": [parents[label] for label in used],
        "rows": matrix[np.ix_([*used, -1], [*used, -1])].tolist(),
    }


def _mistakes(analysis: Analysis, boxes: Boxes, owners: Ints, worst: Ints, present: list[int]) -> list[pages.Picture]:
    room, chosen = dict.fromkeys(present, 2), list[int]()
    for index in worst:
        if room.get(owners[index]) and len(chosen) < MOST_MISTAKES:
            room[owners[index]] -= 1
            chosen.append(index)
    cuts = {index: Cut.around(analysis.truth.images[owners[index]], boxes.xyxy[index], 40) for index in chosen}
    cuts = {index: cut for index, cut in cuts.items() if min(cut.view[2:]) > 0}
    uris, texts = cut_out(list(cuts.values())), _texts(boxes[np.array(list(cuts), int)], analysis)
    return [
        pages.Picture(f"{text}, {cut.image.name}", cut.view, uris[cut], _shapes(analysis, owners[index], cut))
        for (index, cut), text in zip(cuts.items(), texts, strict=True)
    ]


def _texts(boxes: Boxes, analysis: Analysis) -> list[str]:
    names = [analysis.truth.taxonomy.names[label] for label in boxes.labels]
    return names if boxes.scores is None else [f"{n} {score:.2f}" for n, score in zip(names, boxes.scores, strict=True)]


def _shapes(analysis: Analysis, index: int, cut: Cut | None = None) -> list[pages.Shape]:
    image, pooled = analysis.truth.images[index], analysis.pooled
    layers = {
        "ignored": image.ignored,
        "true": image.boxes,
        "found": pooled.found[analysis.kept & (pooled.found_image == index)],
    }
    if cut:
        layers = {style: own[intersection(own.xyxy, np.array(cut.window)) > 0] for style, own in layers.items()}
    return [
        shape
        for style, own in layers.items()
        for shape in pages.shapes(own, style, [style] * len(own) if style == "ignored" else _texts(own, analysis))
    ]
