"""Augmentation of a crop and its boxes."""

import albumentations
import numpy as np

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes


class Augmentation:
    """Mirror images and changes of light. No rotations: in an oblique photo, things stand upright."""

    def __init__(self, seed: int) -> None:
        self._compose = albumentations.Compose(
            [
                albumentations.HorizontalFlip(p=0.5),
                albumentations.RandomBrightnessContrast(brightness_limit=0.12, contrast_limit=0.2, p=0.5),
                albumentations.RGBShift(12, 12, 12, p=0.3),
            ],
            bbox_params=albumentations.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True),
            seed=seed,
        )

    def __call__(self, pixels: Pixels, boxes: Boxes) -> tuple[Pixels, Boxes]:
        result = self._compose(image=pixels, bboxes=np.column_stack([boxes.xyxy, boxes.labels]))
        rows = np.asarray(result["bboxes"], float).reshape(-1, 5)
        return result["image"], Boxes(rows[:, :4], rows[:, 4].astype(int))
