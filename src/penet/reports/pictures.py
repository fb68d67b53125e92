"""Photos and parts of them as data URIs. Each photo is decoded once, no larger than needed, and each part cached."""

import base64
import io
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from PIL import Image

from penet.core import cache
from penet.core.arrays import Floats, Pixels
from penet.core.boxes import grown, sides
from penet.core.images import read_image, resize, size_of, zoomed
from penet.core.labelled import LabelledImage
from penet.core.parallel import workers

CROP_SIDE = 240
SOFTEST = 0.45  # a part may be decoded with this share of the pixels a side that it is shown with


@dataclass(frozen=True)
class Cut:
    image: LabelledImage
    window: tuple[int, int, int, int] | None  # x1, y1, x2, y2; None for all of it
    side: int  # the most pixels on its long side

    @classmethod
    def around(cls, image: LabelledImage, xyxy: Floats, margin: int = 8) -> Cut:
        window = grown(xyxy, 0.15 * float(sides(xyxy).max()) + margin)
        x1, y1, x2, y2 = np.clip(window, 0, np.tile(image.size, 2)).round().astype(int).tolist()
        return cls(image, (x1, y1, x2, y2), CROP_SIDE)

    @property
    def view(self) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        x1, y1, x2, y2 = self.window or (0, 0, *self.image.size)
        return x1, y1, x2 - x1, y2 - y1

    @property
    def zoom(self) -> float:
        return min(1, self.side / max(self.view[2:]))


def data_uri(picture: Image.Image, kind: str = "jpeg") -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def cut_out(cuts: list[Cut]) -> dict[Cut, str]:
    by_photo = defaultdict(list)
    for cut in cuts:
        by_photo[cut.image.path].append(cut)
    with ThreadPoolExecutor(workers()) as pool:
        return {cut: uri for uris in pool.map(_from_one_photo, by_photo.values()) for cut, uri in uris.items()}


def _from_one_photo(cuts: list[Cut]) -> dict[Cut, str]:
    image = cuts[0].image

    @lru_cache
    def decoded() -> Pixels:
        return read_image(image.path, zoomed(image.size, SOFTEST * max(cut.zoom for cut in cuts)))

    def encode(cut: Cut) -> bytes:
        left, top, width, height = cut.view
        scale = np.tile(np.divide(size_of(decoded()), image.size), 2)
        x1, y1, x2, y2 = (np.array([left, top, left + width, top + height]) * scale).round().astype(int)
        part = decoded()[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
        size = zoomed(size_of(part), min(1, cut.side / max(size_of(part))))
        return data_uri(Image.fromarray(resize(part, size))).encode()

    keys = {cut: cache.key("cut", image.path, image.size, cut.window, cut.side) for cut in cuts}
    return {cut: cache.remember(keys[cut], partial(encode, cut)).decode() for cut in cuts}
