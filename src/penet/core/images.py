"""Finding and decoding photos. Coordinates in files refer to the pixels as stored; networks see photos upright.

A TIFF is always turned upright as it is decoded, as Pillow and OpenCV do.
"""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from penet.core.arrays import Ints, Pixels, Size
from penet.core.errors import UserError, reading
from penet.core.files import visible_files
from penet.core.pixels import array_to_rgb

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 400_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this; its own limit is below large-format cameras
_CMYK_AND_LAB = (5, 8)
# For each EXIF orientation: from stored to shown coordinates, about the photo's middle.
TURNS = {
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
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with reading(path, "a photo", Image.DecompressionBombError), Image.open(path) as image:
        yield image


class _Header(NamedTuple):
    format: str | None
    size: Size  # as `read_image` gives it
    orientation: int
    needs_gdal: bool  # Pillow would lose bits, bands or their order


def _header(path: Path) -> _Header:
    with reading(path, "a photo", struct.error, SyntaxError, KeyError), path.open("rb") as file:
        start = file.read(16)
        if start[:4] in TiffImagePlugin.PREFIXES:  # Pillow reads the tags of any TIFF, but opens only some
            tags = TiffImagePlugin.ImageFileDirectory_v2(start if 43 in start[2:4] else start[:8])
            file.seek(tags.next or 0)
            with warnings.catch_warnings(action="ignore"):  # about tags of no interest here
                tags.load(file)
            size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
            tag = _known(tags.get(ExifTags.Base.Orientation))
            is_for_print = tags.get(ExifTags.Base.PhotometricInterpretation) in _CMYK_AND_LAB
            return _Header("TIFF", size[::-1] if tag > 4 else size, tag, not is_for_print)
    with _opened(path) as image:
        # Asking a PNG that has no EXIF before its pixels would decode it.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        is_deep = image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)
        return _Header(image.format, image.size, _known(exif.get(ExifTags.Base.Orientation)), is_deep)


def _known(orientation: Any) -> int:
    return int(orientation) if orientation in TURNS else 1


def image_size(path: Path) -> Size:
    return _header(path).size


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


def turns_of(path: Path) -> tuple[Size, list[Ints]]:
    """The size that `read_image` gives, and the 2x2 turn that leads to its pixels from the stored ones.

    With an EXIF rotation there is a second turn, from the photo as viewers show it.
    """
    header = _header(path)
    same = np.eye(2, dtype=int)
    if header.orientation == 1:
        return header.size, [same]
    turn = np.array(TURNS[header.orientation])
    return header.size, [turn, same] if header.format == "TIFF" else [same, turn.T]


def untagged(path: Path) -> bytes | None:
    """For a photo with an EXIF rotation: a copy with none, which every reader decodes as `read_image` does."""
    kind, _, tag, _ = _header(path)
    if tag == 1:
        return None
    if kind in ("JPEG", "MPO"):  # without decoding
        with _opened(path) as image:
            exif = image.info.get("exif", b"")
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
    header = _header(path)
    if not header.needs_gdal:
        with _opened(path) as image:
            image.draft("RGB", at_least)
            mode = "RGBA" if image.has_transparency_data else "RGB"
            return array_to_rgb(np.asarray(image if image.mode == mode else image.convert(mode)))
    if math.prod(header.size) > MAX_PIXELS:
        raise UserError(f"{path} has over {MAX_PIXELS // 10**6} megapixels, the limit for a photo. Cut it into tiles.")
    from penet.core.rasters import open_raster  # GDAL is slow to import

    with open_raster(path) as raster:
        pixels = raster.read()[0]
    return turned(pixels, turns_of(path)[1][0])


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
