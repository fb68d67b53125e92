"""Greedy matching of detections to true boxes, pooled over images, and the curves that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes, centres, grown, iou, share_inside

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Pooled:
    """All images' boxes in one list, and the pairs of a detection and a true box that may match."""

    true: Boxes
    found: Boxes
    true_image: Ints
    found_image: Ints
    pairs: Ints  # (N, 2): the best detection first, then its best overlap, then the later true box
    overlaps: Floats

    @classmethod
    def of(cls, images: Sequence[tuple[Boxes, Boxes]], least: float = 0.5) -> Pooled:
        """`images` are each image's true boxes and detections."""
        true, found = (Boxes.concatenate(side) for side in zip(*images, strict=True))
        counts = np.array([(len(own), len(theirs)) for own, theirs in images])
        starts = counts.cumsum(0) - counts
        nearby = [centred_in(theirs.xyxy, own.xyxy) for own, theirs in images]
        pairs = np.vstack([own + start[::-1] for own, start in zip(nearby, starts, strict=True)])
        overlaps = iou(found.xyxy[pairs[:, 0]], true.xyxy[pairs[:, 1]])
        pairs = pairs[overlaps >= least]
        overlaps = overlaps[overlaps >= least]
        order = np.lexsort((-pairs[:, 1], -overlaps, pairs[:, 0], -found.confidence[pairs[:, 0]]))
        true_image, found_image = (np.repeat(np.arange(len(images)), column) for column in counts.T)
        return cls(true, found, true_image, found_image, pairs[order], overlaps[order])

    def only(self, pairs: Mask) -> Pooled:
        return replace(self, pairs=self.pairs[pairs], overlaps=self.overlaps[pairs])

    def match(self, least: float, among: Mask | None = None, by_class: bool = True) -> Ints:
        """For each detection, the true box that it takes, or -1. Only those `among` take part."""
        wanted = self.overlaps >= least
        if by_class:
            wanted &= self.found.labels[self.pairs[:, 0]] == self.true.labels[self.pairs[:, 1]]
        if among is not None:
            wanted &= among[self.pairs[:, 0]]
        matched: dict[int, int] = {}
        taken = set()
        for detection, box in zip(*self.pairs[wanted].T.tolist(), strict=True):
            if box not in taken and detection not in matched:
                matched[detection] = box
                taken.add(box)
        result = np.full(len(self.found), -1)
        result[list(matched)] = list(matched.values())
        return result


def centred_in(boxes: Floats, others: Floats) -> Ints:
    """(N, 2): each of `boxes` whose centre is in one of `others`, and that one. Memory grows with the pairs found.

    These include every pair in which half of the box is inside the other, and so every pair with an IoU of 0.5.
    """
    if not len(boxes) or not len(others):
        return np.zeros((0, 2), int)
    tree = shapely.STRtree(shapely.box(*grown(others, 1e-6).T))
    return np.asarray(tree.query(shapely.points(centres(boxes))).T)


def most_inside(boxes: Boxes, regions: Boxes, by_class: bool = False) -> Floats:
    """The largest share of each box that lies in any one region. Shares under a half may come back lower."""
    box, region = centred_in(boxes.xyxy, regions.xyxy).T
    shares = share_inside(boxes.xyxy[box], regions.xyxy[region])
    most = np.zeros(len(boxes))
    np.maximum.at(most, box, shares * (boxes.labels[box] == regions.labels[region]) if by_class else shares)
    return most


def precision_envelope(hits: Mask) -> Floats:
    """For detections in the order of their scores: the best precision at each hit's recall or beyond."""
    places = np.flatnonzero(hits) + 1
    return np.maximum.accumulate((np.arange(1, len(places) + 1) / places)[::-1])[::-1]


def sampled_precisions(hits: Mask, objects: int) -> Floats:
    """The envelope at `RECALLS`, and 0 where a recall is never reached."""
    recalls = np.arange(1, hits.sum() + 1) / objects
    return np.append(precision_envelope(hits), 0)[np.searchsorted(recalls, RECALLS)]


def exact_area(hits: Mask, objects: int) -> float:
    """AP in percent, as the whole area under the envelope."""
    return 100 * float(precision_envelope(hits).sum()) / max(objects, 1)


def best_threshold(scores: Floats, hits: Mask, objects: int) -> tuple[float, float, float]:
    """For detections, best first: the least score that gives the highest F1, with its precision and recall."""
    if not hits.any():
        return 1.0, 0.0, 0.0
    found = hits.cumsum()
    last_of_score = np.append(scores[1:] < scores[:-1], True)
    index = int((last_of_score * found / (np.arange(1, len(hits) + 1) + objects)).argmax())
    return float(scores[index]), float(found[index] / (index + 1)), float(found[index] / objects)
