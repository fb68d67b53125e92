"""One set of detections from overlapping chips and the whole-image pass."""

from dataclasses import replace

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask, Size
from penet.core.boxes import OUTWARD, Boxes, grown, iou, sides
from penet.detection.scale import box_sizes

NMS_IOU = 0.55
JOIN_GAP = 6  # pixels between two halves
LEAST_PART = 0.005  # of a score, for a look to take part in it


def non_maximum_suppression(boxes: Boxes, threshold: float = NMS_IOU) -> Boxes:
    """Greedy NMS within each class, best first. Only boxes that touch are compared, so large images stay cheap."""
    boxes = boxes.best_first()
    return boxes[_survivors(boxes, threshold)]


def _survivors(boxes: Boxes, threshold: float) -> Mask:
    return _unbeaten(len(boxes), _rivals(boxes, threshold))


def _rivals(boxes: Boxes, threshold: float) -> Ints:
    """(2, N): the better and the worse of each pair that NMS compares, among boxes that are best first."""
    pairs = np.array(_touching(boxes))
    return np.asarray(pairs[:, iou(*boxes.xyxy[pairs]) > threshold])


def _unbeaten(count: int, rivals: Ints) -> Mask:
    better, worse = rivals
    # A box survives if no survivor suppresses it. Each round settles one more link of every chain.
    keep = np.ones(count, bool)
    while True:
        survivors = np.bincount(worse[keep[better]], minlength=count) == 0
        if (survivors == keep).all():
            return keep
        keep = survivors


def _touching(boxes: Boxes) -> tuple[Ints, Ints]:
    """Each pair of boxes of one class that touch, the earlier first."""
    shapes = shapely.box(*boxes.xyxy.T)
    first, second = shapely.STRtree(shapes).query(shapes)
    wanted = (first < second) & (boxes.labels[first] == boxes.labels[second])
    return first[wanted], second[wanted]


def weighted_box_fusion(looks: list[Boxes]) -> Boxes:
    """From several looks at one photo: the mean of the boxes that NMS would merge, with their mean score."""
    boxes = Boxes.concatenate(looks).best_first()
    merged, counts = _summed(boxes, _rivals(boxes, NMS_IOU))
    scores = merged.confidence / np.maximum(counts, len(looks))  # a look that missed the object counts as 0
    return replace(merged, scores=scores).best_first()


def fuse_pyramid(looks: list[Boxes], seen: list[Floats], suited: float) -> Boxes:
    """From looks at halving zooms. An object's score is their weighted mean, in which its size picks the weights.

    The first look and the second count alike at the size `suited`, the second and the third at twice that, and so on.
    `seen` has the regions that each look took in: elsewhere it has no say.
    """
    boxes = Boxes.concatenate(looks)
    levels = np.arange(len(looks))
    own = np.repeat(levels, [len(look) for look in looks])
    away = np.log2(box_sizes(boxes.xyxy) / suited)[:, None] - levels  # octaves from where each look gives way
    finer, coarser = np.clip((away + 2) / 2, 0, 1), np.clip((1 - away) / 2, 0, 1)
    finer[:, 0] = coarser[:, -1] = 1
    weights = finer * coarser + 1e-3 * 0.1 ** np.abs(away)  # the last for an object that only unsuited looks took in
    weights *= np.column_stack([inside_any(boxes.xyxy, regions) for regions in seen]) | (own[:, None] == levels)
    scores = boxes.confidence * weights[np.arange(len(own)), own] / weights.sum(1)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > LEAST_PART)]
    boxes, own = replace(boxes, scores=scores)[order], own[order]
    rivals = _rivals(boxes, NMS_IOU)
    is_single = _unbeaten(len(boxes), rivals[:, own[rivals[0]] == own[rivals[1]]])  # each look has one say
    merged = _summed(boxes[is_single], (is_single.cumsum() - 1)[rivals[:, is_single[rivals].all(0)]])[0]
    return replace(merged, scores=merged.confidence.clip(max=1)).best_first()


def _summed(boxes: Boxes, rivals: Ints) -> tuple[Boxes, Floats]:
    """Those that NMS would merge become their weighted mean, with the sum of their scores. Also how many each were."""
    keep = _unbeaten(len(boxes), rivals)
    better, worse = rivals[:, keep[rivals[0]]]
    leader = np.arange(len(boxes))
    np.minimum.at(leader, worse, better)
    weights = boxes.confidence + 1e-9
    columns = *(boxes.xyxy.T * weights), weights, None
    totals = np.column_stack([np.bincount(leader, column, len(boxes)) for column in columns])[keep].astype(float)
    return Boxes(totals[:, :4] / totals[:, 4:5], boxes.labels[keep], totals[:, 4]), totals[:, 5]


def one_class_each(boxes: Boxes) -> Boxes:
    """For people to look at: where an object was given several classes, only its likeliest."""
    boxes = boxes.best_first()
    alike = replace(boxes, labels=np.zeros(len(boxes), int))
    return boxes[_survivors(alike, 0.7)]


def join_halves(boxes: Boxes, cuts: Mask) -> Boxes:
    """Whole boxes for the objects that two chips cut in two. `cuts` (N, 4) says which sides of `boxes` are cut."""
    pairs = np.column_stack(_touching(replace(boxes, xyxy=grown(boxes.xyxy, JOIN_GAP / 2))))
    first, second = np.vstack([pairs, pairs[:, ::-1]]).T
    a, b, halves = boxes.xyxy[first], boxes.xyxy[second], np.zeros(len(first), bool)
    low, high = np.minimum(a, b), np.maximum(a, b)
    alike = (low[:, 2:] - high[:, :2]) > 0.7 * (high[:, 2:] - low[:, :2])
    only = cuts & (cuts.sum(1, keepdims=True) == 1)
    for axis in (0, 1):
        halves |= only[first, axis + 2] & only[second, axis] & (a[:, axis] < b[:, axis]) & alike[:, 1 - axis]
    scores = (boxes.confidence[first] + boxes.confidence[second]) / 2
    return Boxes(np.hstack([low[:, :2], high[:, 2:]]), boxes.labels[first], scores)[halves]


def interiors(windows: Floats, size: Size, margin: float) -> Floats:
    """Where a box is clear of each window's cuts. An edge on the image's border cuts nothing."""
    on_border = np.concatenate([windows[..., :2] < 0.5, windows[..., 2:] > np.subtract(size, 0.5)], axis=-1)
    return grown(windows, np.where(on_border, max(size), -margin))


def inside_any(xyxy: Floats, regions: Floats) -> Mask:
    return np.asarray((xyxy[:, None] * OUTWARD <= regions.reshape(-1, 4) * OUTWARD).all(2).any(1))


def fuse(fine: Boxes, coarse: Boxes, seen_closely: Floats, large: float) -> Boxes:
    """Chips replace the overview inside `seen_closely`, except for boxes longer than `large`, where both compete."""
    replaced = inside_any(coarse.xyxy, seen_closely) & (sides(coarse.xyxy).max(1) < large)
    return non_maximum_suppression(Boxes.concatenate([fine, coarse[~replaced]]))
