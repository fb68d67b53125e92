"""Augmentation of a crop. No rotations: in an oblique photo, things stand upright."""

import albumentations

from penet.core.arrays import Pixels


class Relighting:
    """Changes of light. Zooming and mirroring come free with cutting a crop, so `Crops` does those."""

    def __init__(self, seed: int) -> None:
        self._compose = albumentations.Compose(
            [
                albumentations.RandomBrightnessContrast(brightness_limit=0.12, contrast_limit=0.2, p=0.5),
                albumentations.RGBShift(12, 12, 12, p=0.3),
            ],
            seed=seed,
        )

    def __call__(self, pixels: Pixels) -> Pixels:
        result: Pixels = self._compose(image=pixels)["image"]
        return result
