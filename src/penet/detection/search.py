"""Finding the scale of a photo or a map: the `closer` at which its objects have their size from training."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from penet.core.arrays import Floats, Size
from penet.core.boxes import Boxes
from penet.detection.scale import LEAST_CROP, Usual, box_sizes, octaves_from
from penet.detection.spec import Spec

RANGE = (0.05, 4.0)  # of `closer`
MOST_PIXELS = 50e6  # of a view that the search enlarges
STEP = (-2, 1)  # octaves in one move. Looking closer costs more
MOVES = 3
TOLERANCE = 0.35  # octaves within which sizes always count as usual
OTHER_CAMERA = 1.2  # a photo that is larger or smaller by this factor than those of training
WORSE = 0.7  # a move is undone if it leaves less than this share of the evidence


class Search:
    """The sizes of the sure detections follow the scale, so they say which way to move and about how far."""

    def __init__(self, spec: Spec, threshold: float) -> None:
        self._threshold = threshold
        self._zoom = spec.zoom
        # For a checkpoint that stores no sizes, the crop tells roughly what they were.
        guess = spec.scale.crop / (5.5 if spec.scale.crop <= LEAST_CROP else 3.5)
        self._usual = spec.usual or Usual((guess,) * len(spec.taxonomy), -1, 0.7, ())
        self._worse = WORSE if spec.usual else 1.0

    def of_photo(self, look: Callable[[float], Boxes], size: Size) -> tuple[float, Boxes]:
        """The `closer` and its boxes. `look` detects at a `closer`, and answers in the photo's own pixels."""
        look = cache(look)
        most = max(1, min(RANGE[1], math.sqrt(MOST_PIXELS / math.prod(size)) / self._zoom))
        starts = [1.0]
        # Another camera may show as much ground in other pixels, or other ground in the same. Both are tried.
        if (photos := self._usual.photos) and not photos[0] / OTHER_CAMERA < max(size) < photos[2] * OTHER_CAMERA:
            starts.append(min(max(photos[1] / max(size), RANGE[0]), most))
        start = max(starts, key=lambda closer: self._evidence(look(closer), closer))
        closer = self._refined(look, start, min(self._usual.least, -TOLERANCE), max(self._usual.most, TOLERANCE), most)
        return closer, look(closer)

    def of_map(self, look: Callable[[float], Boxes]) -> float:
        """`look` detects in a sample of the map, whose objects say more than those of one photo."""
        return self._refined(cache(look), 1.0, -TOLERANCE, TOLERANCE, RANGE[1])

    def _refined(self, look: Callable[[float], Boxes], closer: float, least: float, most: float, limit: float) -> float:
        for _ in range(MOVES):
            boxes = look(closer)
            sure = boxes[boxes.confidence >= self._threshold]
            if not len(sure) and len(sure := boxes[boxes.confidence >= self._threshold / 2]) < 3:
                break
            if least <= (octaves := octaves_from(self._sizes / closer, sure)) <= most:
                break
            move = round(2 * min(max(-octaves, STEP[0]), STEP[1])) / 2  # in few steps, as a runtime tunes for each size
            other = min(max(closer * 2**move, RANGE[0]), limit)
            if self._evidence(look(other)) <= self._worse * self._evidence(boxes):
                break
            closer, least, most = other, -TOLERANCE, TOLERANCE
        return closer

    @property
    def _sizes(self) -> Floats:
        return np.asarray(np.divide(self._usual.sizes, self._zoom))

    def _evidence(self, boxes: Boxes, closer: float | None = None) -> float:
        """How much was surely found. With the `closer` of that look, objects of an odd size count for less."""
        weights = np.square(np.maximum(boxes.confidence - 0.7 * self._threshold, 0))
        if closer:
            weights *= np.exp(-np.square(np.log2(closer * box_sizes(boxes.xyxy) / self._sizes[boxes.labels])))
        return float(weights.sum())
