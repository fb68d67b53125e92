"""The sizes at which the networks see a photo. They follow from the training boxes."""

import math
from dataclasses import dataclass

import numpy as np

from penet.core.boxes import sides
from penet.core.labelled import LabelSet

THIN_SIDE = 12  # network pixels for the short side of a small object (the lower quartile)
LONG_SIDE = 192  # network pixels that the long side of a large object should not pass: about the receptive field
LEAST_PHOTO = 640  # network pixels for a photo's long side; a box's size says little about how thin a mast is
MAX_ZOOM = 2.0


@dataclass(frozen=True)
class Scale:
    zoom: float  # network pixels for each photo pixel, in a chip
    overview: float  # the same in the whole-image pass, which CPEN shares
    chip: int  # a chip's side in network pixels

    @property
    def crop(self) -> int:
        """The side of a training crop. Crops smaller than chips put more places in a batch."""
        return _multiple_of_32(self.chip * 2 / 3)


def fit_scale(labels: LabelSet, zoom: float | None = None, chip: int | None = None) -> Scale:
    """Choose what is not given: small objects get enough pixels, and large ones fit a chip or the overview."""
    lengths = np.concatenate([sides(image.boxes.xyxy) for image in labels.images]).clip(min=1)
    small = float(np.quantile(lengths.min(1), 0.25))
    large, largest = map(float, np.quantile(lengths.max(1), [0.9, 0.99]))
    photo = float(np.median([max(image.size) for image in labels.images]))
    if zoom is None:
        zoom = min(max(THIN_SIDE / small, min(1, LEAST_PHOTO / photo)), LONG_SIDE / large, MAX_ZOOM)
    if chip is None:
        chip = _multiple_of_32(min(max(1.75 * largest * zoom, 384), 768))
    return Scale(zoom=round(zoom, 4), overview=round(min(zoom / 2, LONG_SIDE / largest), 4), chip=chip)


def _multiple_of_32(length: float) -> int:
    return 32 * math.ceil(length / 32)
