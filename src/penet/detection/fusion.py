"""One set of detections from overlapping chips and the whole-image pass."""

import numpy as np
import shapely

from penet.core.arrays import Floats, Mask, Size
from penet.core.boxes import Boxes, iou, share_inside, sides

NMS_IOU = 0.55


def non_maximum_suppression(boxes: Boxes, threshold: float = NMS_IOU) -> Boxes:
    """Greedy NMS within each class, best first. Only boxes that touch are compared, so large images stay cheap."""
    boxes = boxes.best_first()
    shapes = shapely.box(*boxes.xyxy.T)
    better, worse = shapely.STRtree(shapes).query(shapes)
    rivals = (better < worse) & (boxes.labels[better] == boxes.labels[worse])
    better, worse = better[rivals], worse[rivals]
    rivals = iou(boxes.xyxy[better], boxes.xyxy[worse]) > threshold
    better, worse = better[rivals], worse[rivals]
    # A box survives if no survivor suppresses it. Each round settles one more link of every chain.
    keep = np.ones(len(boxes), bool)
    while True:
        survivors = np.bincount(worse[keep[better]], minlength=len(boxes)) == 0
        if (survivors == keep).all():
            return boxes[keep]
        keep = survivors


def interiors(windows: Floats, size: Size, margin: float) -> Floats:
    """Where a box is clear of each window's cuts. An edge on the image's border cuts nothing."""
    on_border = np.concatenate([windows[..., :2] < 0.5, windows[..., 2:] > np.subtract(size, 0.5)], axis=-1)
    return np.asarray(windows + np.array([1, 1, -1, -1]) * np.where(on_border, -max(size), margin))


def inside_any(xyxy: Floats, regions: Floats) -> Mask:
    return np.asarray((share_inside(xyxy[:, None], regions.reshape(-1, 4)) > 1 - 1e-6).any(1))


def fuse(fine: Boxes, coarse: Boxes, seen_closely: Floats, large: float) -> Boxes:
    """Chips replace the overview inside `seen_closely`, except for boxes longer than `large`, where both compete."""
    replaced = inside_any(coarse.xyxy, seen_closely) & (sides(coarse.xyxy).max(1) < large)
    return non_maximum_suppression(Boxes.concatenate([fine, coarse[~replaced]]))
