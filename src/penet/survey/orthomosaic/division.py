"""Dividing a map into train, val and test by straight cuts, which cross as few objects as they can."""

from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Ints, Size
from penet.core.boxes import centres

PARTS = ("train", "val", "test")
COMMON = 5  # objects of a class, for val to need some
# What a flaw costs. Missing a wanted share by a tenth of it costs 0.1.
CROSSING = 0.3  # a cut through objects
THIN = 0.3  # strips along the site, for each doubling of its length over its width
NOT_IN_TRAIN = 2.0  # a class
NOT_IN_VAL = 0.5


@dataclass(frozen=True, eq=False)
class Division:
    parts: Ints  # of each object: an index into `PARTS`
    strips: Floats  # (3, 4): each part's box in the map. One with no objects is empty
    axis: int  # 0 if the strips lie side by side, 1 if above one another

    def clear_of_others(self, xyxy: Floats) -> Floats:
        """The strips, narrowed until no object of another part reaches into them."""
        strips = self.strips.copy()
        low = self.axis
        high = self.axis + 2
        for part, strip in enumerate(strips):
            others = xyxy[self.parts != part]
            is_before = centres(others)[:, low] < (strip[low] + strip[high]) / 2
            strip[low] = others[is_before, high].max(initial=strip[low])
            strip[high] = max(strip[low], others[~is_before, low].min(initial=strip[high]))
        return strips


def divide(xyxy: Floats, labels: Ints, size: Size, val_share: float, test_share: float) -> Division:
    """`xyxy` are in whole pixels. Of the four ends of the map, the one that suits the classes best is held out."""
    tested = int(test_share * len(xyxy) + 0.5) if len(xyxy) > 2 else 0
    wanted = (max(1, round(val_share * len(xyxy))), tested)
    extent = xyxy[:, 2:].max(0) - xyxy[:, :2].min(0)
    options = []
    for axis in (0, 1):
        for is_reversed in (False, True):
            spans = size[axis] - xyxy[:, [axis + 2, axis]] if is_reversed else xyxy[:, [axis, axis + 2]]
            cost, edges = _edges(spans, size[axis], wanted)
            parts = np.searchsorted(edges[1:3], spans.mean(1), "right")
            limits = np.column_stack([edges[:-1], edges[1:]])
            strips = np.tile([0.0, 0, *size], (3, 1))
            strips[:, [axis, axis + 2]] = size[axis] - limits[:, ::-1] if is_reversed else limits
            cost += THIN * np.log2(extent.max() / extent[axis]) + _imbalance(parts, labels)
            options.append((cost, Division(parts, strips, axis)))
    return min(options, key=lambda option: option[0])[1]


def _edges(spans: Floats, length: int, wanted: tuple[int, int]) -> tuple[float, list[int]]:
    """The cost of the best two cuts, and the four edges of the strips. Test is cut off first, then val."""
    places = np.arange(length + 1)
    before = np.searchsorted(np.sort(spans.mean(1)), places)
    crossed = np.searchsorted(np.sort(spans[:, 0]), places) - np.searchsorted(np.sort(spans[:, 1]), places, "right")
    edges = [length]
    total = 0.0
    for count, kept in zip(wanted[::-1], (2, 1), strict=True):
        held = before[edges[0]] - before
        costs = (np.abs(held - count) + crossed) / max(count, 1) + CROSSING * (crossed > 0)
        costs[(held < 1) | (before < kept)] = np.inf
        if not count or np.isinf(costs.min()):
            total += NOT_IN_TRAIN * bool(count)
            edges.insert(0, edges[0])
            continue
        best = np.flatnonzero(costs == costs.min())
        gap = np.split(best, np.flatnonzero(np.diff(best) > 1) + 1)[0]
        total += float(costs.min())
        edges.insert(0, int(gap[len(gap) // 2]))
    return total, [0, *edges]


def _imbalance(parts: Ints, labels: Ints) -> float:
    counts = np.zeros((labels.max() + 1, len(PARTS)))
    np.add.at(counts, (labels, parts), 1)
    counts = counts[counts.any(1)]
    shares = counts / counts.sum(1, keepdims=True)
    uneven = np.abs(shares - counts.sum(0) / counts.sum()).sum(1).mean()
    unscored = (counts[:, 1] == 0) & (counts.sum(1) >= COMMON)
    return float(uneven + NOT_IN_TRAIN * (counts[:, 0] == 0).sum() + NOT_IN_VAL * unscored.sum())
