"""A trained network as the stages see it, whichever runtime computes it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from penet.core.arrays import Floats, Ints, Pixels
from penet.core.boxes import Boxes
from penet.core.pixels import PADDING
from penet.detection.spec import Spec

# From (B, H, W, 3) images and a least score to each peak's (image, row, column, class), its box about the middle of
# its cell, and its score. Small numbers, so that half precision holds them.
Graph = Callable[[Pixels, float], tuple[Ints, Floats, Floats]]
CELLS_A_PEAK = 16  # a window yields at most one peak for this many cells, or 100 if that is more


def logit(score: float) -> float:
    score = min(max(score, 1e-6), 1 - 1e-6)
    return math.log(score / (1 - score))


def padded(images: Pixels, multiple: int) -> Pixels:
    count, height, width, _ = images.shape
    if not (height % multiple or width % multiple):
        return images
    result = np.full((count, height + -height % multiple, width + -width % multiple, 3), PADDING, np.uint8)
    result[:, :height, :width] = images
    return result


@dataclass(frozen=True, eq=False)
class Network:
    spec: Spec
    graph: Graph
    multiple: int  # of which the graph's input sides must be
    threshold: float | None = None  # from validation: the score with the best F1, or CPEN's chip score
    streams: int = 1  # how many calls at once keep the hardware busy
    thresholds: dict[str, float] = field(default_factory=dict)  # from validation: FPEN's for counting, by class

    def find(self, images: Pixels, min_score: float) -> list[Boxes]:
        """The boxes in each of a batch of images of any size, best first."""
        count, height, width, _ = images.shape
        where, offsets, scores = self.graph(padded(images, self.multiple), min_score)
        order = np.argsort(-scores, kind="stable")
        order = order[np.isfinite(offsets[order]).all(1)]
        where, stride = where[order], self.spec.stride
        xyxy = (where[:, [2, 1, 2, 1]] + 0.5) * stride + offsets[order]
        boxes = Boxes(xyxy, where[:, 3].astype(int), scores[order].astype(float))
        most = None if self.spec.fitted else max(100, height * width // stride**2 // CELLS_A_PEAK)
        return [boxes[np.flatnonzero(where[:, 0] == index)[:most]] for index in range(count)]
