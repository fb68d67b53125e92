"""Finding the scale of a photo or a map: the `closer` at which its objects have their size from training."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from penet.core.arrays import Floats, Size
from penet.core.boxes import Boxes
from penet.detection.scale import Usual, octaves_from
from penet.detection.spec import Spec

RANGE = (0.05, 4.0)  # of `closer`
MOST_PIXELS = 50e6  # of a view that the search enlarges
STEP = (-2, 1)  # octaves in one move. Looking closer costs more
MOVES = 3
TOLERANCE = 0.35  # octaves within which sizes always count as usual
WORSE = 0.7  # a move is undone if it leaves less than this share of the evidence
CONVINCING = 10  # sure objects of a usual size, with which no closer start is tried

Look = Callable[[float], Boxes]  # detects at a `closer`, and answers in the photo's own pixels


class Search:
    """The sizes of the sure detections follow the scale, so they say which way to move and about how far."""

    def __init__(self, spec: Spec, threshold: float) -> None:
        self._threshold = threshold
        self._zoom = spec.zoom
        self._usuals = spec.usuals

    def of_photo(self, look: Look, size: Size) -> tuple[float, Boxes]:
        """The `closer` and its boxes."""
        look = cache(look)
        affordable = math.sqrt(MOST_PIXELS / math.prod(size)) / self._zoom
        most = max(1, min(RANGE[1] * max(usual.closer for usual in self._usuals), affordable))
        tried = []
        for closer, usual in self._starts(size, most):
            fit = np.exp(-np.square(self._octaves(look(closer), closer, usual)))  # 1 for an object of its usual size
            tried.append((self._evidence(look(closer), fit), closer, usual))
            if fit[look(closer).confidence >= self._threshold].sum() >= CONVINCING:
                break
        _, start, usual = max(tried, key=lambda row: (row[0], row[1] == 1))
        closer = self._refined(look, start, usual, (min(usual.least, -TOLERANCE), max(usual.most, TOLERANCE)), most)
        return closer, look(closer)

    def of_map(self, look: Look) -> float:
        """`look` detects in a sample of the map, whose objects say more than those of one photo."""
        return self._refined(cache(look), 1.0, self._usuals[0], (-TOLERANCE, TOLERANCE), RANGE[1])

    def _starts(self, size: Size, most: float) -> list[tuple[float, Usual]]:
        """Where to begin, the cheapest first: as for each training set that had such photos, or else for all."""
        is_known = any(usual.has_photos_of(size) for usual in self._usuals)
        starts: list[tuple[float, Usual]] = []
        for usual in self._usuals:
            factors = [1.0] if usual.has_photos_of(size) or not usual.photos else []
            if not (factors or is_known):  # another camera shows other ground in such pixels, or as much in others
                factors = [1.0, usual.photos[1] / max(size)]
            for factor in factors:
                closer = min(max(usual.closer * factor, RANGE[0]), most)
                shared = (other for other, _ in starts if abs(math.log2(other / closer)) < TOLERANCE / 2)
                starts.append((next(shared, closer), usual))
        return sorted(starts, key=lambda start: start[0])

    def _refined(self, look: Look, closer: float, usual: Usual, band: tuple[float, float], limit: float) -> float:
        worse = WORSE if usual.photos else 1.0  # guessed sizes need more proof
        for _ in range(MOVES):
            boxes = look(closer)
            sure = boxes[boxes.confidence >= self._threshold]
            if not len(sure) and len(sure := boxes[boxes.confidence >= self._threshold / 2]) < 3:
                break
            if band[0] <= (octaves := float(np.median(self._octaves(sure, closer, usual)))) <= band[1]:
                break
            move = round(2 * min(max(-octaves, STEP[0]), STEP[1])) / 2  # in few steps, as a runtime tunes for each size
            other = min(max(closer * 2**move, RANGE[0]), limit)
            if self._evidence(look(other)) <= worse * self._evidence(boxes):
                break
            closer = other
            band = -TOLERANCE, TOLERANCE
        return closer

    def _octaves(self, boxes: Boxes, closer: float, usual: Usual) -> Floats:
        return octaves_from(np.divide(usual.sizes, self._zoom * closer), boxes)

    def _evidence(self, boxes: Boxes, weights: Floats | float = 1.0) -> float:
        """How much was surely found."""
        return float((weights * np.square(np.maximum(boxes.confidence - 0.7 * self._threshold, 0))).sum())
