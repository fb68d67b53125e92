"""The picture behind a map."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from penet.core.arrays import Floats, Mask, Pixels
from penet.core.images import limited, resize, zoomed
from penet.reports.pictures import encoded

if TYPE_CHECKING:
    from penet.core.rasters import Raster

MOST_PIXELS = 8_000_000
MOST_BYTES = 3_000_000
LONGEST = 8000  # pixels; WebP ends at twice this


class Backdrop(NamedTuple):
    """In the metres of the map."""

    uri: str
    middle: list[float]
    size: list[float]
    angle: float  # radians, anticlockwise

    @classmethod
    def of(cls, pixels: Pixels, present: Mask, corners: Floats, share: float = 1) -> Backdrop:
        """`corners` are the places of the top left, top right and bottom left. It gets a `share` of the room."""
        across, down = corners[1:] - corners[0]
        is_mirrored = across[0] * down[1] > across[1] * down[0]
        picture = pixels if present.all() else np.dstack([pixels, present.view(np.uint8) * np.uint8(255)])
        uri = encoded(picture[::-1] if is_mirrored else picture, share * MOST_BYTES)
        size = [math.hypot(*across), math.hypot(*down)]
        return cls(uri, corners[1:].mean(0).tolist(), size, math.atan2(across[1], across[0]))


def of_raster(raster: Raster, to_metres: Callable[[Floats], Floats], share: float = 1) -> Backdrop:
    """`to_metres` takes (N, 2) points of the raster's CRS to the map."""
    assert raster.transform is not None
    width, height = raster.size
    size = limited(zoomed(raster.size, min(1, math.sqrt(share * MOST_PIXELS / (width * height)))), LONGEST)
    # GDAL picks single pixels, so four are averaged. Its own averaging would take in every pixel of the map.
    pixels, present = raster.read(size=limited(raster.size, 2 * max(size)))
    present = resize(present.view(np.uint8) * np.uint8(255), size) == 255
    corners = to_metres(np.array([[0, 0, 1], [width, 0, 1], [0, height, 1]]) @ raster.transform.T)
    return Backdrop.of(resize(pixels, size), present, corners, share)
