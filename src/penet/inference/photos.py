"""The forms in which a `Detector` takes a photo: a path, an array or a PIL image."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from penet.core.arrays import Ints, Pixels, Size
from penet.core.errors import UserError, cause_of
from penet.core.images import TURNS, read_upright, size_of, turned, upright, zoomed
from penet.core.pixels import array_to_rgb

Photo = str | os.PathLike[str] | NDArray[Any] | Image.Image
_DEEP = ("I", "F")  # how the modes of grey images with over 8 bits start


class Opened(NamedTuple):
    size: Size  # upright
    turn: Ints  # that leads there from the stored pixels
    pixels_at: Callable[[float], Pixels]  # upright, with enough detail for this zoom


def opened(photo: Photo) -> Opened:
    if not isinstance(photo, str | os.PathLike):
        stored, turn = in_memory(photo)
        pixels = turned(stored, turn)
        return Opened(size_of(pixels), turn, lambda _: pixels)
    path = Path(photo).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give detector.map() its photos, or penet.run('predict', ...) the folder.")
    size, turn = upright(path)
    decoded: list[Pixels] = []

    def pixels_at(zoom: float) -> Pixels:
        wanted = zoomed(size, min(1, zoom))
        if not decoded or size_of(decoded[-1])[0] < wanted[0]:
            decoded.append(read_upright(path, wanted))
        return decoded[-1]

    return Opened(size, turn, pixels_at)


def in_memory(photo: object) -> tuple[Pixels, Ints]:
    """Its pixels as stored, and the turn that sets them upright."""
    turn = np.eye(2, dtype=int)
    if isinstance(photo, Image.Image):
        try:
            mode = "RGBA" if photo.has_transparency_data else "RGB"
            values = np.asarray(photo if photo.mode.startswith(_DEEP) else photo.convert(mode))
        except (OSError, ValueError) as error:
            raise UserError(f"The image cannot be decoded: {cause_of(error)}. Open a whole file again.") from error
        return array_to_rgb(values), np.array(TURNS.get(photo.getexif().get(ExifTags.Base.Orientation, 1), turn))
    if not isinstance(photo, np.ndarray):
        many = " For several photos, call detector.map(photos)." * isinstance(photo, list | tuple)
        raise UserError(f"A photo is a path, a numpy array or a PIL image, not a {type(photo).__name__}.{many}")
    if photo.ndim not in (2, 3) or not photo.size or np.atleast_3d(photo).shape[2] > 4:
        raise UserError(f"An image has the shape (height, width) or (height, width, bands), not {photo.shape}.")
    return array_to_rgb(photo), turn
