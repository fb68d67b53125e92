"""Finding and decoding photos. Coordinates in files refer to the pixels as stored; networks see photos upright.

TIFF is always upright, because Pillow, like OpenCV, turns it as it decodes.
"""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from penet.core.arrays import Ints, Pixels, Size
from penet.core.errors import UserError, reading
from penet.core.files import visible_files

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
PADDING = 114  # the grey beyond a photo's edge, in training and in prediction alike
MAX_PIXELS = 400_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this; its own limit is below large-format cameras
# For each EXIF orientation: from stored to shown coordinates, about the photo's middle.
_TURNS = {
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}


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


def is_copy(size: Size, original: Size) -> bool:
    """Whether `size` is `original` scaled, give or take the rounding."""
    return abs(size[0] / original[0] - size[1] / original[1]) <= 1 / original[0] + 1 / original[1]


def check_copy(path: Path, size: Size, original: Size, source: str) -> None:
    """A photo that `source` describes as `original` may be a scaled copy, but of no other shape."""
    if not is_copy(size, original):
        raise UserError(
            f"{path} is {size[0]}x{size[1]}, but {source} say {original[0]}x{original[1]}. "
            "Use the original photos or scaled copies: not cropped ones, nor ones rotated with no EXIF tag to say how."
        )


def _orientation(image: Image.Image) -> int:
    # Asking a PNG that has no EXIF before its pixels would decode it.
    tag = image.getexif().get(ExifTags.Base.Orientation) if image.format != "PNG" or "exif" in image.info else 1
    return tag if tag in _TURNS else 1


def turns_of(path: Path) -> tuple[Size, list[Ints]]:
    """The size that `read_image` gives, and the 2x2 turn that leads to its pixels from the stored ones.

    With an EXIF rotation there is a second turn, from the photo as viewers show it.
    """
    with _opened(path) as image:
        tag, same = _orientation(image), np.eye(2, dtype=int)
        if tag == 1:
            return image.size, [same]
        turn = np.array(_TURNS[tag])
        return image.size, [turn, same] if image.format == "TIFF" else [same, turn.T]


def untagged(path: Path) -> bytes | None:
    """For a photo with an EXIF rotation: a copy with none, which every reader decodes as `read_image` does."""
    with _opened(path) as image:
        if (tag := _orientation(image)) == 1:
            return None
        kind, exif = image.format, image.info.get("exif", b"")
    if kind in ("JPEG", "MPO") and exif:  # without decoding
        for order in "<>":
            old, new = (struct.pack(f"{order}HHIH", ExifTags.Base.Orientation, 3, 1, value) for value in (tag, 1))
            if old in exif:
                return path.read_bytes().replace(exif, exif.replace(old, new), 1)
    copy = io.BytesIO()
    options: dict[str, Any] = {"quality": 95} if kind in ("JPEG", "MPO", "WEBP") else {}
    Image.fromarray(read_image(path)).save(copy, kind, **options)
    return copy.getvalue()


def read_image(path: Path, at_least: Size | None = None) -> Pixels:
    """Decode to RGB. With `at_least`, a JPEG may come back at a half, quarter or eighth, which is far quicker."""
    with _opened(path) as image:
        if at_least:
            image.draft("RGB", at_least)
        if image.mode.startswith(("I", "F")):
            return as_rgb(np.asarray(image))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def white_of(values: NDArray[Any]) -> float:
    """The value that stands for white. Sensors of 10 to 14 bits store their counts in 16."""
    highest = float(np.nanmax(values, initial=0))
    if values.dtype == np.uint8 or (values.dtype.kind == "f" and highest <= 1.5):
        return 255 if values.dtype == np.uint8 else 1
    return next((white for white in (255, 1023, 4095, 16383, 65535) if highest <= white), highest)


def as_rgb(values: NDArray[Any], white: float | None = None) -> Pixels:
    """From (H, W) or (H, W, bands) of any depth. Bands after the third, such as alpha, are dropped."""
    values = np.atleast_3d(values)
    values = values[..., :3] if values.shape[2] >= 3 else values[..., [0, 0, 0]]
    if values.dtype != np.uint8:
        values = np.nan_to_num(values * np.float32(255 / (white or white_of(values))) + 0.5).clip(0, 255)
    return np.ascontiguousarray(values, np.uint8)


def upright(path: Path) -> tuple[Size, Ints]:
    """A photo's size as viewers show it, and the turn that leads there from the pixels of `read_image`."""
    size, turns = turns_of(path)
    return size if turns[-1][0, 0] else size[::-1], turns[-1].T


def read_upright(path: Path, at_least: Size) -> Pixels:
    turn = upright(path)[1]
    return turned(read_image(path, at_least if turn[0, 0] else at_least[::-1]), turn)


def turned(pixels: Pixels, turn: Ints) -> Pixels:
    across, down = turn.sum(1).tolist()
    return np.ascontiguousarray((pixels if turn[0, 0] else pixels.swapaxes(0, 1))[::down, ::across])


def zoomed(size: Size, zoom: float) -> Size:
    return math.ceil(size[0] * zoom), math.ceil(size[1] * zoom)


def limited(size: Size, longest: int) -> Size:
    """Reduced, where it must be, to `longest` on its long side."""
    return zoomed(size, min(1, longest / max(size)))


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def resize(pixels: Pixels, size: Size) -> Pixels:
    """By halves while it is far too large: each is an exact mean of four pixels, and much quicker than INTER_AREA."""
    while size != size_of(pixels):
        step = max(size[0], (pixels.shape[1] + 1) // 2), max(size[1], (pixels.shape[0] + 1) // 2)
        pixels = np.asarray(cv2.resize(pixels, step, interpolation=cv2.INTER_LINEAR))
    return pixels
