"""What the road segmenter learns from: users' masks, or else the ground around a detection set's vehicles."""

from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes, grown, sides
from penet.core.errors import UserError
from penet.core.images import check_copy, resize, size_of, upright, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.data_modules.base import DetectionDataModule, Photos
from penet.data_modules.stream import CropStream, Held, Window
from penet.datasets.masks import masks_for, photos_with_masks, read_mask
from penet.datasets.overlap import apart_from
from penet.detection.ground import REACH, ground_near, painted, vehicle_classes

ROAD, UNKNOWN = 255, 128  # in a truth map; 0 is no road
WEAKLY = 0.3  # the weight of "no road" far from any object: some of that is road that happens to be empty


class RoadDataModule(DetectionDataModule):
    """Yields crops with their truth maps. `masks` may be of `photos`' own images, or a set with photos of its own."""

    def __init__(self, photos: DetectionDataModule, masks: Path | None = None) -> None:
        super().__init__("road", photos.recipe, photos.workers, photos.seed)
        self.detection, self.masks = photos, masks

    @cached_property
    def _masked(self) -> dict[Path, Path]:
        if self.masks is None:
            return {}
        return photos_with_masks(self.masks) or masks_for(self.detection.train_set.images, self.masks)

    @cached_property
    def sides(self) -> tuple[LabelSet, LabelSet]:
        """Of photos with masks, the last fifth is val."""
        if self.masks is None:
            return self.detection.sides
        if len(self._masked) < 2:
            raise UserError(f"masks={self.masks} has one photo's mask, but train and val each need one. Add more.")
        images = tuple(
            LabelledImage(number, path.name, path, upright(path)[0], Boxes.empty())
            for number, path in enumerate(sorted(self._masked), 1)
        )
        held_out = max(1, len(images) // 5)
        train, val = (LabelSet(Taxonomy.flat(["road"]), part) for part in (images[:-held_out], images[-held_out:]))
        return apart_from(train, val), val

    def truth(self, image: LabelledImage, photo: Pixels) -> Pixels:
        """A map of `photo`'s size."""
        size = size_of(photo)
        if image.path in self._masked:
            mask = read_mask(self._masked[image.path]).astype(np.uint8) * ROAD
            check_copy(self._masked[image.path], size_of(mask), image.size, "its photo's pixels")
            return np.asarray(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST))
        to_photo, vehicles = np.divide(size, image.size), vehicle_classes(self.detection.train_set.taxonomy)
        boxes, ignored = image.boxes.scaled(to_photo), image.ignored.scaled(to_photo)
        near = grown(boxes.xyxy, 0.5 * REACH * sides(boxes.xyxy).max(1, keepdims=True))
        truth = np.where(painted(np.vstack([near, ignored.xyxy]), size), UNKNOWN, 0).astype(np.uint8)
        truth[resize(ground_near(photo, boxes, vehicles).astype(np.uint8), size) > 0] = ROAD
        return truth

    def crops(self, seed: tuple[int, ...]) -> CropStream:
        return _RoadCrops(self, seed)

    def photos(self, images: tuple[LabelledImage, ...]) -> Photos:
        return _RoadPhotos(self, images)


class _RoadCrops(CropStream):
    def __init__(self, data: RoadDataModule, seed: tuple[int, ...]) -> None:
        super().__init__(data.train_set.images, np.ones(len(data.train_set.images)), data.spec, seed)
        self.data = data

    def prepare(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> Held:
        photo = resize(photo, zoomed(image.size, self.spec.zoom))
        return Held(image, photo, self.data.truth(image, photo))

    def sample(self, held: Held, rng: np.random.Generator) -> tuple[Any, ...]:
        side, zoom = self.spec.scale.crop, self.spec.zoom * self.data.recipe.zoom_jitter ** rng.uniform(-1, 1)
        window = Window.at(held, rng.uniform(0, held.image.size, 2), zoom, side, rng.random() < 0.5)
        cells = np.s_[self.spec.stride // 2 :: self.spec.stride]
        truth = window.cut(held.extra, side, UNKNOWN)[cells, cells]
        weight = np.select([truth > 192, truth < 64], [1, 1 if self.data.masks else WEAKLY], 0)
        return window.cut(held.photo, side), (truth > 192).astype(np.float32), weight.astype(np.float32)


class _RoadPhotos(Photos):
    def __init__(self, data: RoadDataModule, images: tuple[LabelledImage, ...]) -> None:
        super().__init__(images, data.spec.zoom)
        self.data = data

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """The image, its photo, and where that is known to be road and known not to be."""
        image, photo = super().__getitem__(index)
        truth = self.data.truth(image, photo := resize(photo, zoomed(image.size, self.zoom)))
        return image, photo, truth == ROAD, truth == 0
