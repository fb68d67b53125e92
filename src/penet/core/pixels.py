"""From a sensor's values to the 8-bit RGB that networks and people see. Every reader of pixels ends here."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penet.core.arrays import Floats, Mask, Pixels

PADDING = 114  # the grey beyond a photo's edge and where it has no data, in training and in prediction alike
SAMPLED_ROWS = 32
FULL_SCALES = (255, 1023, 4095, 16383, 65535)  # sensors of 10 to 14 bits store their counts in 16
LEAST_CONTRAST = 0.25  # of the full scale; a picture with less is stretched
HEADROOM = 0.1  # of a stretched range, kept at each end for small things that are hotter or colder than the rest


class Levels(NamedTuple):
    """The values that stand for black and for white. A file has one pair, so that all its windows look alike."""

    black: float = 0
    white: float = 255


def measure_levels(dtype: np.dtype[Any], height: int, row: Callable[[int], NDArray[Any]]) -> Levels:
    """From rows all over a picture. `row` gives the colour values that are present in one. Outliers do not count."""
    if dtype == np.uint8:
        return Levels()
    rows = np.unique(np.linspace(0, height - 1, SAMPLED_ROWS).astype(int)).tolist()
    values = np.concatenate([row(y).ravel() for y in rows]).astype(float)
    values = values[np.isfinite(values) & (values != 0)]  # zero is often a border that no tag declares
    if not len(values):
        return Levels()
    usual, brightest = np.percentile(values, [99, 99.9]).tolist()
    if dtype.kind == "f" and -1 < usual <= 1.5:  # reflectance, which passes 1 in glints
        full = 1.0
    else:
        full = next((scale for scale in FULL_SCALES if brightest <= scale), np.inf)
    low, high = np.percentile(values[values <= max(full, usual)], [0.1, 99.9]).tolist()
    if low == high:
        return Levels(0, min(full, max(high, FULL_SCALES[-1])))
    if high - low >= LEAST_CONTRAST * full and low > -HEADROOM * full:
        return Levels(0, full)
    return Levels(low - HEADROOM * (high - low), high + HEADROOM * (high - low))


def to_rgb(colours: NDArray[Any], levels: Levels, present: Mask | None = None) -> Pixels:
    """From (H, W, 1) or (H, W, 3) values. Grey where they are not `present`, or are not numbers."""
    if colours.dtype != np.uint8:
        scaled = (colours.astype(np.float32) - levels.black) * (255 / (levels.white - levels.black)) + 0.5
        colours = np.nan_to_num(scaled, nan=PADDING, copy=False).clip(0, 255).astype(np.uint8)
    if present is not None and not present.all():
        colours = np.where(present[..., None], colours, np.uint8(PADDING))
    return np.ascontiguousarray(colours if colours.shape[2] == 3 else colours.repeat(3, 2))


def array_to_rgb(values: NDArray[Any]) -> Pixels:
    """From (H, W) or (H, W, bands) of any depth: grey or RGB, and then perhaps alpha."""
    values = np.atleast_3d(values)
    count = 3 if values.shape[2] >= 3 else 1
    colours = values[..., :count]
    present = values[..., count] > 0 if values.shape[2] > count else None

    def row(y: int) -> NDArray[Any]:
        return np.asarray(colours[y] if present is None else colours[y, present[y]])

    return to_rgb(colours, measure_levels(values.dtype, len(values), row), present)


def whole_pixels(xyxy: Floats) -> Floats:
    """Boxes, rounded outward so that they can index an image."""
    return np.concatenate([np.floor(xyxy[..., :2]), np.ceil(xyxy[..., 2:])], -1)
