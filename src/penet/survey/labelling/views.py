"""How an object shows in a photo, and which label that earns."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

from penet.core.arrays import Floats, Size
from penet.core.boxes import Boxes, areas
from penet.core.labelled import LabelledImage
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import Sight
from penet.survey.clouds.voxels import thinned

LEAST_SHARE = 0.3  # of the object in frame, and of that visible, for a label; less makes an ignored region
HIDDEN = 0.04  # an object less visible than this gets nothing: a few lines of sight leak through any cloud
SAMPLES = 300  # of an object, by which its shares are measured
BATCH = 32  # cameras
SIGHT_LINES = 32  # from an object to a camera


@dataclass(frozen=True, eq=False)
class View:
    object_id: int | str
    label: int
    xyxy: Floats  # of the whole object, hidden parts included, cut at the frame
    in_frame: float
    visible: float
    is_guess: bool = False  # of where an object may be that the cloud lacks: never more than an ignored region


def box_in_frame(camera: Camera, pixels: Floats) -> Floats | None:
    """The box of an object's projected points, cut at the frame. Invalid points, which are NaN, add nothing."""
    if not camera.in_frame(pixels).any():
        return None
    u, v = pixels.T
    xyxy = np.array([np.fmin.reduce(u), np.fmin.reduce(v), np.fmax.reduce(u), np.fmax.reduce(v)])
    xyxy = np.minimum(np.maximum(xyxy, 0), (*camera.lens.size, *camera.lens.size))
    return xyxy if areas(xyxy) >= 1 else None


def views_in(cameras: list[Camera], outline: Floats, even: Floats, sight: Sight | None) -> Floats:
    """For each camera that has an object in frame: its index, the box, the share in frame, and the visible share.

    With no `sight`, nothing hides the object.
    """
    groups = defaultdict(list)
    for index, camera in enumerate(cameras):
        groups[camera.lens, camera.shutter].append(index)
    batches = (list(batch) for group in groups.values() for batch in batched(group, BATCH, strict=False))
    rows = np.vstack([np.zeros((0, 7)), *(_views(cameras, batch, outline, even, sight) for batch in batches)])
    return rows[rows[:, 0].argsort()]


def _views(cameras: list[Camera], batch: list[int], outline: Floats, even: Floats, sight: Sight | None) -> Floats:
    """The cameras of a batch differ only in their poses, so one call projects for all."""
    model = replace(cameras[batch[0]], rotation=np.eye(3), position=np.zeros(3))
    pixels = model.project(np.vstack([cameras[index].to_camera(outline) for index in batch]))[0]
    inside = model.in_frame(pixels).reshape(len(batch), -1)[:, : len(even)]
    u, v = np.ascontiguousarray(pixels.T).reshape(2, len(batch), -1)
    xyxy = np.column_stack([extreme.reduce(axis, 1) for extreme in (np.fmin, np.fmax) for axis in (u, v)])
    xyxy = xyxy.clip(0, np.tile(model.lens.size, 2))
    shown = inside.any(1) & (areas(xyxy) >= 1)
    indices, inside = np.array(batch)[shown], inside[shown]
    visible = np.ones(len(indices))
    if sight and len(indices):
        rows, targets = np.nonzero(inside & (inside.cumsum(1) <= SIGHT_LINES))
        eyes = np.array([cameras[index].position for index in indices])
        visible = np.bincount(rows, sight.clear(eyes[rows], even[targets])) / np.bincount(rows)
    return np.column_stack([indices, xyxy[shown], inside.mean(1), visible])


def samples_of(points: Floats) -> tuple[Floats, Floats]:
    """Evenly spread points, so that a densely scanned side does not count for more; and these plus the outermost."""
    local = points - points[0]
    even = thinned(local, float(np.ptp(local, axis=0).max()) / 40 + 1e-3)
    even = np.random.default_rng(0).permutation(even)[:SAMPLES] + points[0]
    return even, np.asfortranarray(np.vstack([even, points[ConvexHull(local, qhull_options="QJ").vertices]]))


def label_photo(number: int, name: str, folder: Path, size: Size, views: list[View]) -> LabelledImage:
    views = [view for view in views if view.visible >= HIDDEN or view.is_guess]
    clear = [view for view in views if min(view.in_frame, view.visible) >= LEAST_SHARE]
    faint = [view for view in views if min(view.in_frame, view.visible) < LEAST_SHARE]
    return LabelledImage(
        id=number,
        name=name,
        path=folder / name,
        size=size,
        boxes=_boxes(clear),
        ignored=_boxes(faint),
        objects=tuple(view.object_id for view in clear + faint),
        shares=tuple((view.in_frame, view.visible) for view in clear + faint),
    )


def _boxes(views: list[View]) -> Boxes:
    return Boxes(np.reshape([view.xyxy for view in views], (-1, 4)), np.array([view.label for view in views], int))
