"""How an object shows in a photo, and which label that earns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, areas, bounds
from penet.core.labelled import LabelledImage
from penet.survey.camera import Camera

LEAST_SHARE = 0.3  # of the object in frame, and of that visible, for a label; less makes an ignored region
HIDDEN = 0.04  # an object less visible than this gets nothing: a few lines of sight leak through any cloud


@dataclass(frozen=True, eq=False)
class View:
    object_id: int | str
    label: int
    xyxy: Floats  # of the whole object, hidden parts included, cut at the frame
    in_frame: float
    visible: float


def box_in_frame(camera: Camera, pixels: Floats) -> Floats | None:
    """The box of an object's projected points, cut at the frame. Invalid points, which are NaN, add nothing."""
    if not camera.in_frame(pixels).any():
        return None
    xyxy = np.clip(bounds(pixels[~np.isnan(pixels[:, 0])]), 0, np.tile(camera.lens.size, 2))
    return xyxy if areas(xyxy) >= 1 else None


def label_photo(number: int, camera: Camera, folder: Path, views: list[View]) -> LabelledImage:
    views = [view for view in views if view.visible >= HIDDEN]
    clear = [view for view in views if min(view.in_frame, view.visible) >= LEAST_SHARE]
    faint = [view for view in views if view not in clear]
    return LabelledImage(
        id=number,
        name=camera.photo,
        path=folder / camera.photo,
        size=camera.lens.size,
        boxes=_boxes(clear),
        ignored=_boxes(faint),
        objects=tuple(view.object_id for view in clear + faint),
    )


def _boxes(views: list[View]) -> Boxes:
    return Boxes(np.reshape([view.xyxy for view in views], (-1, 4)), np.array([view.label for view in views], int))
