"""VisDrone text files. Labels and results share a row: left, top, width, height, score, category, and two more."""

from pathlib import Path

import numpy as np

from penet.core.boxes import Boxes, sides
from penet.core.labelled import ANY_CLASS
from penet.core.taxonomy import Taxonomy
from penet.formats.tables import Table

_PARENTS = {
    "pedestrian": "human",
    "people": "human",
    "bicycle": "non-motor vehicles",
    "car": "vehicles",
    "van": "vehicles",
    "truck": "vehicles",
    "tricycle": "non-motor vehicles",
    "awning-tricycle": "non-motor vehicles",
    "bus": "vehicles",
    "motor": "non-motor vehicles",
    "others": None,
}
TAXONOMY = Taxonomy(
    names=tuple(_PARENTS),
    ids=tuple(range(1, 12)),
    parents=tuple(_PARENTS.values()),
    scored=tuple(name != "others" for name in _PARENTS),
)
_LAYOUT = "left,top,width,height,score,category,truncation,occlusion"


def read_rows(path: Path) -> Boxes:
    """Every row, with its score. Category 0, an ignored region, has the label `ANY_CLASS`."""
    table = Table.read(path, "a VisDrone text file", _LAYOUT, least=6)
    categories = table.whole_numbers(5, "category", range(12))
    return Boxes(table.boxes(0), np.where(categories == 0, ANY_CLASS, categories - 1), table.values[:, 4])


def read_labels(path: Path) -> tuple[Boxes, Boxes]:
    """The objects and the ignored regions."""
    rows = read_rows(path)
    rows = Boxes(rows.xyxy, rows.labels)
    return rows[rows.labels != ANY_CLASS], rows[rows.labels == ANY_CLASS]


def to_results(boxes: Boxes) -> str:
    """One image's file of a submission. `boxes` have `TAXONOMY`'s labels."""
    rows = np.column_stack([boxes.xyxy[:, :2], sides(boxes.xyxy), boxes.confidence, boxes.labels + 1]).tolist()
    return "".join("{:.2f},{:.2f},{:.2f},{:.2f},{:.5f},{:.0f},-1,-1\n".format(*row) for row in rows)
