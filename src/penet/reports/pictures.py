"""Photos and parts of them for a page, within its room. Each photo is decoded once, and no larger than needed."""

import base64
import io
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from penet.core import cache
from penet.core.arrays import Floats, Pixels, Size
from penet.core.boxes import Boxes, grown, sides
from penet.core.errors import UserError
from penet.core.images import limited, read_image, resize, size_of, zoomed
from penet.core.labelled import LabelledImage
from penet.core.parallel import threaded_map, workers

CROP_SIDE = 240
PHOTO_SIDE = 1400
SOFTEST = 0.45  # a part may be decoded with this share of the pixels a side that it is shown with
RICHEST = 0.6  # bytes a pixel, in base64, that hardly any photo needs
LEANEST = 0.1  # and the fewest that it can do with
TIGHT = 4000  # bytes; below this a JPEG's tables weigh too much, and WebP, which is slower, takes over
LEAST_BYTES = 600  # of a picture that still shows something
NOTES_BYTES = 140  # of a picture's name, place and box

Window = tuple[int, int, int, int]  # x1, y1, x2, y2


class Shape(NamedTuple):
    xywh: list[float]
    style: str  # a class of page.css
    text: str


class Picture(NamedTuple):
    """A photo whose boxes the page draws over it, so that they stay sharp and can be hovered."""

    name: str
    view: tuple[int, int, int, int]  # the part of the photo that it shows: left, top, width, height
    uri: str
    shapes: list[Shape]


@dataclass(frozen=True)
class Cut:
    image: LabelledImage
    window: Window | None = None  # None for all of it
    side: int = PHOTO_SIDE  # the most pixels on its long side
    weight: float = 1  # its claim on a page that is short of room

    @classmethod
    def around(cls, image: LabelledImage, xyxy: Floats, margin: int = 8) -> Cut:
        return cls(image, window_around(xyxy, image.size, margin), CROP_SIDE)

    @property
    def view(self) -> tuple[int, int, int, int]:
        return view_of(self.window or (0, 0, *self.image.size))

    @property
    def claim(self) -> float:
        """Its pixels, by its weight. All crops count alike."""
        return self.weight * (self.side**2 if self.window else math.prod(limited(self.image.size, self.side)))


def shapes(boxes: Boxes, style: str, texts: Sequence[str]) -> list[Shape]:
    rows = np.hstack([boxes.xyxy[:, :2], sides(boxes.xyxy)]).astype(float).round(1).tolist()
    return [Shape(row, style, text) for row, text in zip(rows, texts, strict=True)]


def window_around(xyxy: Floats, size: Size, margin: int) -> Window:
    window = grown(xyxy, 0.15 * float(sides(xyxy).max()) + margin)
    x1, y1, x2, y2 = np.clip(window, 0, np.tile(size, 2)).round().astype(int).tolist()
    return x1, y1, x2, y2


def view_of(window: Window) -> tuple[int, int, int, int]:
    x1, y1, x2, y2 = window
    return x1, y1, x2 - x1, y2 - y1


def most_pictures(room: int) -> int:
    return room // (LEAST_BYTES + NOTES_BYTES)


def affordable(size: Size, side: int, allowance: float) -> Size:
    """`size`, reduced to `side` and to the pixels that `allowance` bytes could hold at best."""
    return zoomed(size, min(1, side / max(size), math.sqrt(allowance / LEANEST / math.prod(size))))


def data_uri(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=68, method=1)  # WebP's default method takes three times as long
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def encoded(pixels: Pixels, allowance: float) -> str:
    """As a data URI of at most `allowance` bytes, for which it is reduced as far as need be."""
    kind = "webp" if allowance < TIGHT or pixels.shape[2] == 4 else "jpeg"
    uri = data_uri(Image.fromarray(pixels), kind)
    zoom = 1.0
    while len(uri) > allowance and zoom * max(pixels.shape[:2]) > 8:
        zoom *= 0.93 * (allowance / len(uri)) ** 0.55
        uri = data_uri(Image.fromarray(resize(pixels, zoomed(size_of(pixels), zoom))), kind)
    return uri


def cut_out(cuts: Sequence[Cut], room: int) -> dict[Cut, str]:
    """Data URIs that fit into `room` bytes. Cuts of a photo that is missing or unreadable are left out."""
    cuts = [cut for cut in dict.fromkeys(cuts) if min(cut.view[2:]) > 0]
    by_photo = defaultdict(list)
    for cut in cuts:
        by_photo[cut.image].append(cut)
    fair = max(1, room - NOTES_BYTES * len(cuts)) / max(1, sum(cut.claim for cut in cuts))
    # In steps, so that the cache still serves when a few objects come or go.
    density = 1.1 ** math.floor(math.log(min(fair, RICHEST), 1.1))
    wanted = [own for image, own in by_photo.items() if image.path.is_file()]
    found = threaded_map(partial(_cached, density), wanted, workers())
    return {cut: uri for uris in found for cut, uri in uris.items()}


def _cached(density: float, cuts: list[Cut]) -> dict[Cut, str]:
    image = cuts[0].image
    key = cache.key("cuts", image.path, image.size, density, [(cut.window, cut.side, cut.weight) for cut in cuts])
    try:
        content = cache.remember(key, lambda: json.dumps(_from_photo(image, cuts, density)).encode())
    except UserError:
        return {}
    return dict(zip(cuts, json.loads(content), strict=True))


def _from_photo(image: LabelledImage, cuts: list[Cut], density: float) -> list[str]:
    sizes = [affordable(cut.view[2:], cut.side, density * cut.claim) for cut in cuts]
    zoom = max(size[0] / cut.view[2] * (SOFTEST if cut.window else 0.7) for cut, size in zip(cuts, sizes, strict=True))
    pixels = read_image(image.path, zoomed(image.size, zoom))
    scale = np.tile(np.divide(size_of(pixels), image.size), 2)
    uris = []
    for cut, size in zip(cuts, sizes, strict=True):
        x1, y1, x2, y2 = (np.array(cut.window or (0, 0, *image.size)) * scale).astype(int)
        part = pixels[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
        uris.append(encoded(resize(part, limited(size_of(part), max(size))), density * cut.claim))
    return uris
