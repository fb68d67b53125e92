"""One set of detections from overlapping chips and the whole-image pass."""

from dataclasses import replace

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask, Size
from penet.core.boxes import OUTWARD, Boxes, grown, iou, sides

NMS_IOU = 0.55
JOIN_GAP = 6  # pixels between two halves


def non_maximum_suppression(boxes: Boxes, threshold: float = NMS_IOU) -> Boxes:
    """Greedy NMS within each class, best first. Only boxes that touch are compared, so large images stay cheap."""
    boxes = boxes.best_first()
    return boxes[_survivors(boxes, threshold)]


def _survivors(boxes: Boxes, threshold: float) -> Mask:
    better, worse = _touching(boxes)
    rivals = iou(boxes.xyxy[better], boxes.xyxy[worse]) > threshold
    better, worse = better[rivals], worse[rivals]
    # A box survives if no survivor suppresses it. Each round settles one more link of every chain.
    keep = np.ones(len(boxes), bool)
    while True:
        survivors = np.bincount(worse[keep[better]], minlength=len(boxes)) == 0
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
    keep = _survivors(boxes, NMS_IOU)
    better, worse = _touching(boxes)
    joins = keep[better] & (iou(boxes.xyxy[better], boxes.xyxy[worse]) > NMS_IOU)
    leader = np.arange(len(boxes))
    np.minimum.at(leader, worse[joins], better[joins])
    weights = boxes.confidence + 1e-9
    totals = np.zeros((len(boxes), 6))
    np.add.at(totals, leader, np.column_stack([boxes.xyxy * weights[:, None], weights, np.ones(len(boxes))]))
    totals = totals[keep]
    scores = totals[:, 4] / np.maximum(totals[:, 5], len(looks))  # a look that missed the object counts as 0
    return Boxes(totals[:, :4] / totals[:, 4:5], boxes.labels[keep], scores).best_first()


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
