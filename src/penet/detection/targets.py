"""What the centre-point network should output for one training crop."""

from typing import NamedTuple

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes, areas, centres, sides
from penet.core.labelled import ANY_CLASS

# The bump follows the box's shape, as in TTFNet, not CenterNet's round radius: a pole is ten times as tall as wide.
SPREAD = 0.11  # sigma as a share of the box's side
LEAST_SIGMA = 0.6  # cells, so that even the smallest object teaches about 3x3 of them
REACH = 0.05  # a cell regresses a box where its bump is at least this high
USUAL_MASS = 4.0  # the sum of a middling object's bump


class Targets(NamedTuple):
    heat: Floats  # (H, W, maps): 1 at each object's centre cell, falling off around it
    counted: Mask  # (H, W, maps): False where an object of that map may be there unlabelled
    emphasis: Floats  # (H, W): below 1 on large objects, whose many cells would drown the small ones
    boxes: Floats  # (H, W, 4): the box, in pixels, of the object that owns the cell
    weight: Floats  # (H, W): how much the cell's box counts; each object's cells sum to 1


def draw_targets(
    boxes: Boxes, ignored: Boxes, channels: Mask, side: int, stride: int, centernet: bool = False
) -> Targets:
    """Targets for a square crop of `side` pixels. `channels` says on which heat maps each class is a peak."""
    cells = side // stride
    heat, blank = np.zeros((cells, cells, channels.shape[1]), np.float32), np.zeros((cells, cells), np.float32)
    counted = _outside(ignored, channels, cells, stride)
    if not len(boxes):
        return Targets(heat, counted, blank + 1, np.zeros((cells, cells, 4), np.float32), blank)
    order = np.argsort(areas(boxes.xyxy))  # of two objects with one centre, the smaller owns it
    xyxy, labels = boxes.xyxy[order], boxes.labels[order]
    bumps = _bumps(xyxy / stride, cells, centernet)
    for label in set(labels.tolist()):
        highest = bumps[labels == label].max(0)
        for index in np.flatnonzero(channels[label]):
            np.maximum(heat[..., index], highest, out=heat[..., index])
    owner, height = bumps.argmax(0), bumps.max(0)
    weight = height * (height >= (1 if centernet else REACH))
    mass = np.maximum(np.bincount(owner.ravel(), weight.ravel()), 1e-6).astype(np.float32)[owner]
    emphasis = np.where(weight > 0, np.sqrt(np.minimum(USUAL_MASS / mass, 2)), 1)
    # At a labelled object, the other classes are known to be absent even inside an ignored region.
    counted |= (height >= REACH)[..., None] & ~_unknown(ignored, channels, side) | (heat >= REACH)
    return Targets(heat, counted, emphasis, xyxy.astype(np.float32)[owner], weight / mass)


def centernet_radius(size: Floats, overlap: float = 0.7) -> Floats:
    """The radius that CenterNet's results rely on: the root of its third equation, divided by 2 and not by 2a."""
    total, product = size.sum(-1), size.prod(-1)
    return np.asarray(np.sqrt((overlap * total) ** 2 + 4 * overlap * (1 - overlap) * product) - overlap * total)


def _bumps(xyxy: Floats, cells: int, centernet: bool) -> Floats:
    """(N, H, W) Gaussians, exactly 1 on the cell of each box's centre."""
    middles, sigma = centres(xyxy), np.maximum(SPREAD * sides(xyxy), LEAST_SIGMA)
    if centernet:
        middles, sigma = np.floor(middles) + 0.5, (2 * np.floor(centernet_radius(sides(xyxy)))[:, None] + 1) / 6
    exponent = -0.5 * ((np.arange(cells) + 0.5 - middles[..., None]) / sigma[..., None]) ** 2
    profile = np.exp(np.maximum(exponent - exponent.max(-1, keepdims=True), -20)).astype(np.float32)
    return np.asarray(profile[:, 1, :, None] * profile[:, 0, None, :])


def _outside(ignored: Boxes, channels: Mask, cells: int, stride: int) -> Mask:
    """For each map, the cells that no ignored region of its class, or of no class, touches."""
    counted = np.ones((cells, cells, channels.shape[1]), bool)
    spans = np.hstack([np.floor(ignored.xyxy[:, :2] / stride), np.ceil(ignored.xyxy[:, 2:] / stride)])
    for (x1, y1, x2, y2), label in zip(spans.astype(int).tolist(), ignored.labels.tolist(), strict=True):
        counted[y1:y2, x1:x2] &= False if label == ANY_CLASS else ~channels[label]
    return counted


def _unknown(ignored: Boxes, channels: Mask, side: int) -> Mask:
    """The maps of the classes that are ignored throughout the crop: its data set may call them by another name."""
    throughout = (areas(ignored.xyxy) >= side * side) & (ignored.labels != ANY_CLASS)
    return np.asarray(channels[ignored.labels[throughout]].any(0))
