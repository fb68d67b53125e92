"""YOLO's text labels: a class counted from 0, then the box's middle and size as shares of the image."""

import numpy as np
import yaml

from penet.core.boxes import centres, sides
from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy


def to_text(image: LabelledImage) -> str:
    """The format has no place for ignored regions."""
    rows = np.hstack([centres(image.boxes.xyxy), sides(image.boxes.xyxy)]) / np.tile(image.size, 2)
    return "".join(
        f"{label} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for label, (x, y, width, height) in zip(image.boxes.labels.tolist(), rows.tolist(), strict=True)
    )


def description(taxonomy: Taxonomy, splits: list[str]) -> str:
    """data.yaml. With no `path`, readers look beside it."""
    content = {split: f"images/{split}" for split in splits} | {"nc": len(taxonomy), "names": list(taxonomy.names)}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
