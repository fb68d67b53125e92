"""What DataModules hand to LightningModules. `T` is a numpy array in one crop, and a tensor in a batch of them."""

from typing import NamedTuple

from penet.core.arrays import Mask, Pixels
from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy


class CropBatch[T](NamedTuple):
    """Training crops for CPEN or FPEN, with the fields of their `Targets`."""

    images: T  # (B, H, W, 3): uint8 RGB
    heat: T
    counted: T
    emphasis: T
    boxes: T
    weight: T


class RoadBatch[T](NamedTuple):
    images: T
    road: T  # (B, h, w): 1 on the road
    weight: T  # (B, h, w): 0 where that is not known


class WholePhoto(NamedTuple):
    """One photo to validate, test or predict on."""

    image: LabelledImage
    pixels: Pixels  # upright, and maybe reduced
    taxonomy: Taxonomy  # what the image's labels index
    road: tuple[Mask, Mask] | None = None  # for the segmenter: where there is road, and where there is none

    def to(self, *_: object, **__: object) -> WholePhoto:
        """Lightning calls this to move a batch. A photo stays on the CPU until it is cut into windows."""
        return self
