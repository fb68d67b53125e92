"""The road segmenter's score: intersection over union, on the pixels whose truth is known."""

from collections.abc import Mapping
from typing import Any

from penet.core.labelled import LabelSet

MONITOR = "IoU"


def score(truth: LabelSet, counts: Mapping[int, list[int]]) -> dict[str, Any]:
    """In percent, from each image's pixels that were found, missed, and wrongly taken for road."""
    found, missed, wrong = map(sum, zip(*counts.values(), strict=True))
    shares = {"IoU": found + missed + wrong, "precision": found + wrong, "recall": found + missed}
    figures = {name: round(100 * found / max(total, 1), 4) for name, total in shares.items()}
    return {"protocol": "road", **figures, "images": len(truth.images)}


def headline(metrics: dict[str, Any]) -> str:
    return ", ".join(f"{name} {metrics[name]:.1f}%" for name in ("IoU", "precision", "recall"))
