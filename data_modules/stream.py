"""Random crops from a changing handful of decoded photos."""

import math
import os
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from torch.utils.data import Dataset, get_worker_info

from penet.core.arrays import Floats, Pixels
from penet.core.images import read_upright, resize, size_of, zoomed
from penet.core.labelled import LabelledImage
from penet.core.pixels import PADDING
from penet.data_modules.transforms import Relighting
from penet.detection.chips import recentre
from penet.detection.spec import Spec

# Decoding a photo costs as much as cutting dozens of crops from it, yet a batch should mix photos.
MOST_CROPS_A_PHOTO = 32
MOST_PHOTOS = 96
MOST_BYTES = 400_000_000


@dataclass(eq=False)
class Held:
    image: LabelledImage
    photo: Pixels  # upright, and maybe reduced
    extra: Any = None
    crops_left: int = 0


@dataclass(frozen=True, eq=False)
class Window:
    """Where a crop comes from. A point of the image goes to `point * gain + shift`."""

    part: tuple[slice, slice]  # of the held photo
    size: tuple[int, int]  # what it is resized to
    mirrored: bool
    gain: Floats
    shift: Floats

    @classmethod
    def at(cls, held: Held, middle: Floats, zoom: float, side: int, mirrored: bool) -> Window:
        reduction = np.divide(size_of(held.photo), held.image.size)
        corners = recentre(middle, side / zoom, held.image.size).reshape(2, 2) * reduction
        x1, y1 = corners[0].astype(int).tolist()
        x2, y2 = np.maximum(corners[1].round().astype(int), (x1 + 1, y1 + 1)).tolist()
        width, height = (min(side, math.ceil(length * zoom / reduction[0])) for length in (x2 - x1, y2 - y1))
        stretch = np.array([(-width if mirrored else width) / (x2 - x1), height / (y2 - y1)])
        shift = np.array([width * mirrored, 0]) - stretch * (x1, y1)
        return cls(np.s_[y1:y2, x1:x2], (width, height), mirrored, stretch * reduction, shift)

    def cut(self, photo: Pixels, side: int, fill: int = PADDING) -> Pixels:
        pixels = resize(photo[self.part], self.size)
        pixels = np.asarray(cv2.flip(pixels, 1)) if self.mirrored else pixels
        bottom = side - self.size[1]
        right = side - self.size[0]
        return np.asarray(cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(fill,) * 3))


def crops_from(image: LabelledImage, spec: Spec) -> int:
    """How many are cut each time that the photo is held."""
    return min(max(math.prod(zoomed(image.size, spec.zoom)) // spec.scale.crop**2, 4), MOST_CROPS_A_PHOTO)


class CropDataset(Dataset[tuple[Any, ...]]):
    """Each item is a new random crop with its targets. A process draws its own series, seeded by its first index."""

    def __init__(self, images: tuple[LabelledImage, ...], odds: Floats, spec: Spec, seed: tuple[int, ...]) -> None:
        self.images = images
        self.odds = odds / odds.sum()
        self.spec = spec
        self.seed = seed
        self.length = len(images)  # of an epoch
        self._streams: dict[int, Iterator[tuple[Any, ...]]] = {}  # by process
        # A set that fits is decoded only once. A JPEG may come back at up to twice the size that was asked for.
        self._fits = 3 * sum(math.prod(zoomed(image.size, min(1, 2 * spec.zoom))) for image in images) <= 2 * MOST_BYTES
        self._decoded: dict[int, Pixels] = {}

    @abstractmethod
    def prepare(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> Held: ...

    @abstractmethod
    def sample(self, held: Held, rng: np.random.Generator) -> Any:
        """A named tuple whose first field is the pixels."""

    def hold(self, rng: np.random.Generator) -> Held:
        image = self.images[rng.choice(len(self.images), p=self.odds)]
        size = zoomed(image.size, self.spec.zoom)
        photo = self._decoded[image.id] if image.id in self._decoded else read_upright(image.path, size)
        if self._fits:
            self._decoded[image.id] = photo
        held = self.prepare(image, photo, rng)
        held.crops_left = crops_from(image, self.spec)
        return held

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if index >= self.length:
            raise IndexError(index)
        if os.getpid() not in self._streams:  # no two workers or ranks are given the same index
            self._streams[os.getpid()] = self.stream(index)
        return next(self._streams[os.getpid()])

    def stream(self, number: int = 0) -> Iterator[tuple[Any, ...]]:
        """An endless series. It goes on through the epochs, so that no photo is decoded again on their account."""
        if get_worker_info():
            cv2.setNumThreads(0)
        rng = np.random.default_rng([*self.seed, number])
        relight = Relighting(int(rng.integers(2**31)))
        pool: list[Held] = []
        weight = 0
        while True:
            if len(pool) < MOST_PHOTOS and weight < MOST_BYTES:
                pool.append(self.hold(rng))
                weight += pool[-1].photo.nbytes
            held = pool[index := int(rng.integers(len(pool)))]
            crop = self.sample(held, rng)
            held.crops_left -= 1
            if not held.crops_left:
                weight -= pool.pop(index).photo.nbytes
            yield type(crop)(relight(crop[0]), *crop[1:])
