"""Finding and decoding photos. Coordinates refer to the pixels as stored: EXIF orientation is not applied."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from penet.core.arrays import Pixels, Size
from penet.core.errors import UserError, reading
from penet.core.files import visible_files

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
PADDING = 114  # the grey beyond a photo's edge, in training and in prediction alike
MAX_PIXELS = 400_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this; its own limit is below large-format cameras


def find_images(folder: Path) -> dict[str, Path]:
    """Every photo in `folder` and below, sorted, by its relative name."""
    found = {path.relative_to(folder).as_posix(): path for path in visible_files(folder, SUFFIXES)}
    if not found:
        raise UserError(f"{folder} holds no photos ({', '.join(SUFFIXES)}). Check the path.")
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with reading(path, "a photo", Image.DecompressionBombError), Image.open(path) as image:
        yield image


def image_size(path: Path) -> Size:
    with _opened(path) as image:
        return image.size


def size_of_copy(path: Path, original: Size, source: str) -> Size:
    """The size of a photo that `source` describes as `original`. It may be a scaled copy, but no other shape."""
    width, height = image_size(path)
    if abs(width / original[0] - height / original[1]) > 1 / original[0] + 1 / original[1]:
        raise UserError(
            f"{path} is {width}x{height}, but {source} say {original[0]}x{original[1]}. "
            "Use the original photos or scaled copies, not cropped or rotated ones."
        )
    return width, height


def read_image(path: Path, at_least: Size | None = None) -> Pixels:
    """Decode to RGB. With `at_least`, a JPEG may come back at a half, quarter or eighth, which is far quicker."""
    with _opened(path) as image:
        if at_least:
            image.draft("RGB", at_least)
        if image.mode.startswith("I;16"):
            return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def zoomed(size: Size, zoom: float) -> Size:
    return math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def resize(pixels: Pixels, size: Size) -> Pixels:
    if size == size_of(pixels):
        return pixels
    aliases = size[0] < 0.7 * pixels.shape[1]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if aliases else cv2.INTER_LINEAR))
