"""What the centre-point network should output for one training crop."""

from typing import NamedTuple

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes, areas, centres, sides

# The bump follows the box's shape, as in TTFNet, not CenterNet's round radius: a pole is ten times as tall as wide.
SPREAD = 0.11  # sigma as a share of the box's side
LEAST_SIGMA = 0.6  # cells, so that even the smallest object teaches about 3x3 of them
REACH = 0.05  # a cell regresses a box where its bump is at least this high


class Targets(NamedTuple):
    heat: Floats  # (H, W, maps): 1 at each object's centre cell, falling off around it
    counted: Mask  # (H, W): False inside ignored regions
    boxes: Floats  # (H, W, 4): the box, in pixels, of the object that owns the cell
    weight: Floats  # (H, W): how much the cell's box counts; each object's cells sum to 1


def draw_targets(boxes: Boxes, ignored: Floats, channels: Mask, side: int, stride: int) -> Targets:
    """Targets for a square crop of `side` pixels. `channels` says on which heat maps each class is a peak."""
    cells = side // stride
    heat = np.zeros((cells, cells, channels.shape[1]), np.float32)
    counted = ~_painted(ignored, cells, stride)
    if not len(boxes):
        return Targets(heat, counted, np.zeros((cells, cells, 4), np.float32), np.zeros((cells, cells), np.float32))
    boxes = boxes[np.argsort(areas(boxes.xyxy))]  # of two objects with one centre, the smaller owns it
    bumps = _bumps(boxes.xyxy / stride, cells)
    for label in np.unique(boxes.labels):
        maps = channels[label]
        heat[..., maps] = np.maximum(heat[..., maps], bumps[boxes.labels == label].max(0)[..., None])
    owner, height = bumps.argmax(0), bumps.max(0)
    weight = np.where(height >= REACH, height, 0)
    weight /= np.maximum(np.bincount(owner.ravel(), weight.ravel()), 1e-6)[owner]
    return Targets(heat, counted | (height >= REACH), boxes.xyxy.astype(np.float32)[owner], weight)


def _bumps(xyxy: Floats, cells: int) -> Floats:
    """(N, H, W) Gaussians about each box's true centre, scaled to be exactly 1 on the nearest cell."""
    sigma = np.maximum(SPREAD * sides(xyxy), LEAST_SIGMA)[..., None]
    exponent = -0.5 * ((np.arange(cells) + 0.5 - centres(xyxy)[..., None]) / sigma) ** 2
    profile = np.exp(np.maximum(exponent - exponent.max(-1, keepdims=True), -20)).astype(np.float32)
    return np.asarray(profile[:, 1, :, None] * profile[:, 0, None, :])


def _painted(xyxy: Floats, cells: int, stride: int) -> Mask:
    """The cells that any of the boxes touches."""
    edges = np.arange(cells) * stride
    touched = ((edges + stride > xyxy[:, :2, None]) & (edges < xyxy[:, 2:, None])).astype(np.float32)
    return np.asarray(touched[:, 1].T @ touched[:, 0] > 0)
