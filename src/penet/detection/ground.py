"""The road in a photo that has no mask: ground that adjoins a labelled vehicle and looks like what it stands on."""

import cv2
import numpy as np

from penet.core.arrays import Floats, Mask, Pixels, Size
from penet.core.boxes import Boxes, sides
from penet.core.images import limited, resize, size_of
from penet.core.taxonomy import Taxonomy

SIDE = 480  # pixels on the long side of the result
REACH = 2.0  # a vehicle's lengths, within which ground is sought
TOLERANCE = 14  # grey levels by which ground may differ from that at the wheels
MOST_VEHICLES = 40
_VEHICLES = {"vehicle", "vehicles", "car", "van", "truck", "bus"}


def vehicle_classes(taxonomy: Taxonomy) -> Mask:
    names = zip(taxonomy.names, taxonomy.parents, strict=True)
    return np.array([bool({name.casefold(), parent} & _VEHICLES) for name, parent in names])


def painted(xyxy: Floats, size: Size) -> Mask:
    mask = np.zeros(size[::-1], bool)
    for x1, y1, x2, y2 in np.hstack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])]).clip(0).astype(int).tolist():
        mask[y1:y2, x1:x2] = True
    return mask


def ground_near(photo: Pixels, boxes: Boxes, vehicles: Mask) -> Mask:
    """A small mask of the whole photo. `boxes` are in `photo`'s pixels."""
    size = limited(size_of(photo), SIDE)
    small = cv2.blur(resize(photo, size), (2, 2))
    xyxy = boxes.scaled(np.divide(size, size_of(photo))).xyxy
    free, ground, anchors = ~painted(xyxy, size), np.zeros(size[::-1], bool), xyxy[vehicles[boxes.labels]]
    anchors = anchors if len(anchors) else xyxy  # with no vehicle in sight, whatever else stands on the ground
    for box in anchors[:: len(anchors) // MOST_VEHICLES + 1]:
        (width, height), reach = sides(box), REACH * sides(box).max()
        # Little above it: in an oblique view, that is where walls begin.
        left, top, right, bottom = (box + np.array([-reach, -0.3 * height, reach, reach])).clip(0).astype(int)
        window = np.s_[top:bottom, left:right]
        foot = box - (left, top, left, top) + (-0.3 * width - 1, 0.8 * height, 0.3 * width + 1, 0.3 * height + 1)
        seeds = painted(foot[None], free[window].shape[::-1]) & free[window]
        if seeds.sum() < 6:
            continue
        colour = np.median(small[window][seeds], axis=0)
        tolerance = min(TOLERANCE, 1 + colour.mean() / 6)  # at night, road and roofs are all nearly black
        alike = cv2.inRange(small[window], colour - tolerance, colour + tolerance) * free[window]
        count, parts = cv2.connectedComponents(cv2.morphologyEx(alike, cv2.MORPH_OPEN, np.ones((2, 2))), connectivity=4)
        parts = np.asarray(parts, np.int32)
        reached = np.bincount(parts[seeds], minlength=count) >= 0.15 * seeds.sum()
        ground[window] |= reached[parts] & (parts > 0)
    return np.asarray(cv2.morphologyEx(ground.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))) > 0)
