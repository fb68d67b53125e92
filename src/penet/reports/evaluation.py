"""The report of `penet evaluate`, and errors.csv."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import iou
from penet.core.files import write_text
from penet.evaluation.analysis import Analysis
from penet.evaluation.doubts import label_doubts
from penet.evaluation.mistakes import Kind, Mistakes, pick
from penet.formats.tables import to_csv
from penet.reports import pages
from penet.reports.browser import browser_data

COLUMNS = ("image", "kind", "class", "detected_as", "score", "iou", "left", "top", "right", "bottom", "label_doubt")
MAP_COLUMNS = ("map_left", "map_top")  # where the images are tiles of a map
MOST_IN_MATRIX = 25  # classes
ROW_BYTES = 1000  # of a class's row in the table


def write_report(
    folder: Path,
    metrics: dict[str, Any],
    by_size: dict[str, Any],
    analysis: Analysis,
    note: str | None,
    least: Floats | None = None,
) -> None:
    """`by_size` are the coco protocol's metrics, if it applies. Errors are those at the thresholds `least`."""
    mistakes = Mistakes.of(analysis, least)
    doubts = label_doubts(mistakes)
    columns = COLUMNS + MAP_COLUMNS * any(image.corner for image in analysis.truth.images)
    write_text(folder / "errors.csv", to_csv(columns, _rows(mistakes, doubts)))
    matrix = mistakes.confusion()
    classes = _classes(metrics, mistakes, matrix)
    curves = [[label, (100 * curve.precisions).round(1)] for label, curve in analysis.curves.items()]
    data = {"names": analysis.names, "kinds": [kind.text for kind in Kind], "curves": curves}
    data |= browser_data(mistakes, doubts, pages.room_beside(data, markup=ROW_BYTES * len(classes)))
    page = pages.render(
        "evaluation.html",
        data,
        metrics.get("provenance"),
        metrics=metrics,
        by_size=by_size,
        note=note,
        iou=analysis.iou,
        classes=classes,
        kinds={kind.text: int((mistakes.kinds == kind).sum()) for kind in Kind},
        doubts=len(doubts),
        confusion=_confusion(analysis, matrix, [row["label"] for row in classes]),
    )
    write_text(folder / "report.html", page)


def _rows(mistakes: Mistakes, doubts: dict[int, str]) -> Iterator[tuple[Any, ...]]:
    analysis = mistakes.analysis
    names = [*analysis.names, None]
    true = pick(analysis.true_labels, mistakes.true, -1).tolist()
    found = pick(analysis.found_labels, mistakes.found, -1).tolist()
    xyxy = mistakes.xyxy.astype(float)
    overlaps = iou(xyxy, np.vstack([analysis.pooled.true.xyxy, np.zeros(4)])[mistakes.true])
    figures = np.column_stack([mistakes.scores.astype(float).round(4), overlaps.round(3), xyxy.round(1)]).tolist()
    corners = [image.corner for image in analysis.truth.images]
    for index, (image, kind) in enumerate(zip(mistakes.images.tolist(), mistakes.kinds.tolist(), strict=True)):
        score, overlap, *box = figures[index]
        yield (
            analysis.truth.images[image].name,
            Kind(kind).text,
            names[true[index] if true[index] >= 0 else found[index]],
            names[found[index]],
            score if found[index] >= 0 else None,
            overlap if min(true[index], found[index]) >= 0 else None,
            *box,
            doubts.get(index),
            *(np.add(box[:2], corner).round(1).tolist() if (corner := corners[image]) else ()),
        )


def _classes(metrics: dict[str, Any], mistakes: Mistakes, matrix: np.ndarray) -> list[dict[str, Any]]:
    """Those that are labelled or detected, the commonest first."""
    analysis = mistakes.analysis
    errors = np.zeros((len(analysis.names), len(Kind)), int)
    np.add.at(errors, (mistakes.labels, mistakes.kinds), 1)
    counts = metrics.get("counts", {})
    rows = []
    for label, name in enumerate(analysis.names):
        curve = analysis.curves.get(label)
        detected = int(matrix[:, label].sum())
        if curve or detected:
            right = int(matrix[label, label])
            row = {
                "label": label,
                "name": name,
                "objects": curve.objects if curve else 0,
                "scores": metrics["classes"].get(name, {}) if "classes" in metrics else metrics,
                "counts": counts.get("classes", {}).get(name, {}) if analysis.by_class else counts,
                "threshold": float(mistakes.least[label]),
                "best": curve.threshold if curve and curve.recall else None,
                "precision": 100 * right / detected if detected else None,
                "recall": 100 * right / curve.objects if curve else None,
                "errors": errors[label].tolist(),
            }
            rows.append(row)
    return sorted(rows, key=lambda row: -row["objects"])


def _confusion(analysis: Analysis, matrix: np.ndarray, labels: list[int]) -> dict[str, Any]:
    """Classes of one parent stand together. Of very many classes, it has those that are confused most."""
    parents = [parent or "" for parent in analysis.truth.taxonomy.parents]
    among = matrix[:-1, :-1]
    confused = among.sum(0) + among.sum(1) - 2 * among.diagonal()
    used = sorted(labels, key=lambda label: -confused[label])[:MOST_IN_MATRIX]
    used.sort(key=lambda label: (not parents[label], parents[label], label))
    return {
        "names": [analysis.names[label] for label in used],
        "parents": [parents[label] for label in used],
        "rows": matrix[np.ix_([*used, -1], [*used, -1])].tolist(),
        "left_out": len(labels) - len(used),
    }
