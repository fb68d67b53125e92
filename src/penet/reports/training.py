"""The report of `penet train`: its curves, what it learnt from, and sample pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, areas
from penet.core.labelled import LabelSet
from penet.core.provenance import Provenance
from penet.reports import pages
from penet.reports.pictures import Picture

MOST_POINTS = 1500  # of a curve
SIZE_EDGES = 2 ** np.arange(0, 13.1, 0.5)  # pixels, of the root of a box's area
Rows = Sequence[Mapping[str, float]]


def training_report(
    title: str,
    summary: str,
    rows: Rows,
    best: dict[str, Any],
    splits: Mapping[str, LabelSet],
    strips: Mapping[str, Sequence[Picture]],
    made_by: Provenance | None,
) -> str:
    """`rows` are those of metrics.csv, and `best` is metrics.json. `strips` has "crops" and "predictions"."""
    boxes = {split: Boxes.concatenate([image.boxes for image in own.images]) for split, own in splits.items()}
    sizes = {split: _sizes(own) for split, own in boxes.items() if len(own)}
    names = next(iter(splits.values())).taxonomy.names
    classes = [
        {
            "name": name,
            "splits": [_figures(_sizes(own[own.labels == label])) for own in boxes.values()],
            "AP": best.get("classes", {}).get(name, {}).get("AP"),
            "threshold": best.get("thresholds", {}).get(name),
        }
        for label, name in enumerate(names)
    ]
    data = {
        "charts": [chart for chart in _charts(rows) if chart["lines"]],
        "bestStep": best.get("step"),
        "sizeEdges": SIZE_EDGES.round(1),
        "sizes": {split: _histogram(own) for split, own in sizes.items()},
        "strips": strips,
    }
    return pages.render(
        "training.html",
        data,
        made_by,
        title=title,
        summary=summary,
        has_curves=bool(rows),
        splits={split: (len(splits[split].images), _figures(_sizes(own))) for split, own in boxes.items()},
        classes=sorted(classes, key=lambda row: -row["splits"][0][0]) if sizes else [],
        best=best,
    )


def _sizes(boxes: Boxes) -> Floats:
    return np.sqrt(areas(boxes.xyxy))


def _figures(sizes: Floats) -> tuple[int, str]:
    """Their number, and their median with the range of the middle 90%."""
    return len(sizes), "{:.0f} ({:.0f} to {:.0f})".format(*np.quantile(sizes, [0.5, 0.05, 0.95])) if len(sizes) else ""


def _histogram(sizes: Floats) -> Floats:
    """In percent."""
    return np.asarray(100 * np.histogram(sizes.clip(*SIZE_EDGES[[0, -1]]), SIZE_EDGES)[0] / len(sizes)).round(2)


def _charts(rows: Rows) -> list[dict[str, Any]]:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    groups = {
        "Training loss": [key for key in keys if key.startswith("train/") and key.endswith("loss")],
        "Validation": [key for key in keys if key.startswith("val/") and not key.endswith("threshold")],
        "AP of each class": [key for key in keys if key.startswith("class_AP/")],
        "Learning rate": [key for key in keys if key == "train/learning_rate"],
    }
    charts = []
    for title, own in groups.items():
        having = [row for row in rows if not row.keys().isdisjoint(own)]
        charts.append({"title": title, "lines": [_line(having, key) for key in own]})
    return charts


def _line(rows: Rows, key: str) -> dict[str, Any]:
    """Of a long run, neighbouring points are averaged."""
    points = np.array([(row["step"], row[key]) for row in rows if key in row])
    if len(points) > MOST_POINTS:
        points = np.array([part.mean(0) for part in np.array_split(points, MOST_POINTS)])
    return {"name": key.split("/", 1)[1], "xs": points[:, 0].round(), "ys": points[:, 1]}
