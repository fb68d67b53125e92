"""Whole photos as a data set, and their labels as training needs them."""

from dataclasses import replace

import numpy as np
from torch.utils.data import Dataset

from penet.core.arrays import Ints
from penet.core.boxes import sides
from penet.core.errors import UserError
from penet.core.images import check_copy, image_size, is_copy, read_upright, upright, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.detection.batches import WholePhoto


class Photos(Dataset[WholePhoto]):
    def __init__(self, labels: LabelSet, zoom: float) -> None:
        self.labels = labels
        self.zoom = zoom

    def __len__(self) -> int:
        return len(self.labels.images)

    def __getitem__(self, index: int) -> WholePhoto:
        image = self.labels.images[index]
        return WholePhoto(image, read_upright(image.path, zoomed(image.size, self.zoom)), self.labels.taxonomy)


def upright_labels(image: LabelledImage) -> LabelledImage:
    if not image.path.is_file():
        raise UserError(f"The photo {image.path} does not exist. Give the photos' folder with data.images=DIR.")
    stored = image_size(image.path)
    shown, turn = upright(image.path)
    if is_copy(shown, image.size) and not is_copy(stored, image.size):
        return image  # its labels were drawn on the upright photo
    check_copy(image.path, stored, image.size, "its labels")
    if (turn == np.eye(2)).all():
        return image
    boxes, ignored = (part.turned(turn, image.size) for part in (image.boxes, image.ignored))
    return replace(image, size=image.size if turn[0, 0] else image.size[::-1], boxes=boxes, ignored=ignored)


def trainable(image: LabelledImage) -> LabelledImage:
    """Cut boxes at the frame, and drop those that repeat or have no area."""
    boxes = image.boxes.clipped(image.size)
    firsts: Ints = np.unique(np.column_stack([boxes.xyxy, boxes.labels]), axis=0, return_index=True)[1]
    boxes = boxes[firsts]
    return replace(image, boxes=boxes[sides(boxes.xyxy).min(1) > 0], objects=(), shares=())
