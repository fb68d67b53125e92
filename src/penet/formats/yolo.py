"""YOLO's text labels: a class counted from 0, then the box's middle and size as shares of the image."""

import re
from pathlib import Path

import numpy as np
import yaml

from penet.core.arrays import Floats, Ints, Size
from penet.core.boxes import Boxes, bounds, centres, sides
from penet.core.errors import UserError
from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy
from penet.formats.tables import numbered_fields

_LAYOUT = "A row is a class and x, y, width, height as shares of the image, or a class and a polygon's corners."
_LAYOUT += " Rows with keypoints need kpt_shape in data.yaml."


def read_labels(path: Path, size: Size, classes: int, has_keypoints: bool = False) -> Boxes:
    """A polygon, as for segmentation or a rotated box, gives its bounds. A number left over is a score or an id."""
    return Boxes(*_read(path, size, classes, has_keypoints)[:2])


def read_results(path: Path, size: Size, classes: int) -> Boxes:
    xyxy, labels, scores = _read(path, size, classes, has_keypoints=False)
    if not np.isfinite(scores).all():
        raise UserError(f"{path} has a row with no score. Save YOLO's results with save_conf=True.")
    return Boxes(xyxy, labels, scores)


def looks_like(path: Path) -> bool:
    """Whether a file's rows are a class and shares of the image, and not pixels."""
    rows = [fields for _, fields in numbered_fields(path, "a file of results")]
    shares = [field for fields in rows for field in fields[1:5]]
    return bool(shares) and all(re.fullmatch(r"-?0?\.\d+|[01](\.0*)?|[\d.]+e-\d+", field) for field in shares)


def _read(path: Path, size: Size, classes: int, has_keypoints: bool) -> tuple[Floats, Ints, Floats]:
    xyxy, labels, scores = [], [], []
    for number, fields in numbered_fields(path, "a YOLO label file"):
        try:
            label, *numbers = map(float, fields[:5] if has_keypoints else fields)
        except ValueError:
            raise UserError(f"{path}, line {number}: a field is not a number. {_LAYOUT}") from None
        scores.append(numbers.pop() if len(numbers) % 2 else np.nan)
        if len(numbers) < 4 or not all(-0.5 <= value <= 1.5 for value in numbers):
            raise UserError(f"{path}, line {number} is not a box. {_LAYOUT}")
        if label not in range(classes):
            raise UserError(f"{path}, line {number}: class {fields[0]} is not one of 0 to {classes - 1}. Name it.")
        points = np.reshape(numbers, (-1, 2))
        xyxy.append(bounds(points if len(points) > 2 else points[0] + points[1] * [[-0.5], [0.5]]))
        labels.append(label)
    return np.reshape(xyxy, (-1, 4)) * np.tile(size, 2), np.array(labels, int), np.array(scores)


def to_text(image: LabelledImage) -> str:
    """The format has no place for ignored regions. A detection's score comes last."""
    rows = np.hstack([centres(image.boxes.xyxy), sides(image.boxes.xyxy)]) / np.tile(image.size, 2)
    if image.boxes.scores is not None:
        rows = np.column_stack([rows, image.boxes.scores])
    line = "{}" + " {:.6f}" * rows.shape[1] + "\n"
    return "".join(line.format(label, *row) for label, row in zip(image.boxes.labels, rows.tolist(), strict=True))


def description(taxonomy: Taxonomy, splits: list[str]) -> str:
    """data.yaml. With no `path`, readers look beside it."""
    content = {split: f"images/{split}" for split in splits} | {"nc": len(taxonomy), "names": list(taxonomy.names)}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
