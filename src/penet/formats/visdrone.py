"""VisDrone text files. Labels and results share a row: left, top, width, height, score, category, and two more."""

import math
import re
from pathlib import Path

import numpy as np

from penet.core.boxes import Boxes
from penet.core.errors import UserError, reading
from penet.core.labelled import ANY_CLASS
from penet.core.taxonomy import Taxonomy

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


def read_rows(path: Path) -> Boxes:
    """Every row, with its score. Category 0, an ignored region, has the label `ANY_CLASS`."""
    with reading(path, "a VisDrone text file"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += _parse(line)
        except ValueError as error:
            raise UserError(
                f"{path}, line {number}: {error} in {line[:80]!r}. "
                "A row is left,top,width,height,score,category,truncation,occlusion."
            ) from None
    table = np.array(rows, float).reshape(-1, 6)
    table[:, 2:4] += table[:, :2]
    categories = table[:, 5].astype(int)
    return Boxes(table[:, :4], np.where(categories == 0, ANY_CLASS, categories - 1), table[:, 4])


def read_labels(path: Path) -> tuple[Boxes, Boxes]:
    """The objects and the ignored regions."""
    rows = read_rows(path)
    rows = Boxes(rows.xyxy, rows.labels)
    return rows[rows.labels != ANY_CLASS], rows[rows.labels == ANY_CLASS]


def _parse(line: str) -> list[list[float]]:
    """No row for an empty line, else one."""
    line = line.replace('"', "").strip().rstrip(",; \t")
    if not line:
        return []
    if ";" in line and re.search(r"(^|;)[1-9]\.\d{3}[;,]", line):
        raise ValueError("a point may mark thousands or decimals")
    # Between semicolons or tabs, a comma is a decimal mark.
    fields = re.split(r"[;\t]", line.replace(",", ".")) if re.search(r";|\d\t", line) else re.split(r" *, *| +", line)
    if not 6 <= len(fields) <= 8:
        raise ValueError(f"{len(fields)} fields where 8 are expected")
    try:
        row = [float(field) for field in fields[:6]]
    except ValueError:
        raise ValueError("a field is not a number") from None
    if not math.isfinite(sum(map(abs, row))) or min(row[2:4]) < 0:
        raise ValueError("a size is negative or a number is not finite")
    if row[5] not in range(12):
        raise ValueError(f"category {fields[5]} is not one of 0 to 11")
    return [row]
