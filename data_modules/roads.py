"""What the road segmenter learns from: users' masks, or else the ground around a detection set's vehicles."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes, grown, sides
from penet.core.errors import UserError
from penet.core.images import check_copy, resize, size_of, upright, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.data_modules.base import DetectionDataModule
from penet.data_modules.photos import Photos
from penet.data_modules.stream import CropDataset, Held, Window
from penet.datasets.masks import masks_for, photos_with_masks, read_mask
from penet.datasets.overlap import apart_from
from penet.detection.batches import RoadBatch, WholePhoto
from penet.detection.ground import REACH, ground_near, painted, vehicle_classes

ROAD = 255  # in a truth map, where 0 is no road
UNKNOWN = 128
WEAKLY = 0.3  # the weight of "no road" far from any object: some of that is road that happens to be empty


class RoadDataModule(DetectionDataModule):
    """Crops with their truth maps. `masks` may be of `photos`' own images, or a set with photos of its own."""

    def __init__(self, photos: DetectionDataModule, masks: Path | None = None) -> None:
        super().__init__("road", photos.recipe, photos.workers, photos.seed, source=photos.source)
        self.detection = photos
        self.masks = masks

    @cached_property
    def _masked(self) -> dict[Path, Path]:
        if self.masks is None:
            return {}
        return photos_with_masks(self.masks) or masks_for(self.detection.train_set.images, self.masks)

    @cached_property
    def train_set(self) -> LabelSet:
        return apart_from(*self._masked_sets) if self.masks else self.detection.train_set

    @cached_property
    def val_set(self) -> LabelSet:
        return self._masked_sets[1] if self.masks else self.detection.val_set

    @cached_property
    def _masked_sets(self) -> tuple[LabelSet, LabelSet]:
        """Of the photos with masks, the last fifth is val."""
        if len(self._masked) < 2:
            raise UserError(f"masks={self.masks} has one photo's mask, but train and val each need one. Add more.")
        images = tuple(
            LabelledImage(number, path.name, path, upright(path)[0], Boxes.empty())
            for number, path in enumerate(sorted(self._masked), 1)
        )
        held_out = max(1, len(images) // 5)
        taxonomy = Taxonomy.flat(["road"])
        return LabelSet(taxonomy, images[:-held_out]), LabelSet(taxonomy, images[-held_out:])

    def truth(self, image: LabelledImage, photo: Pixels) -> Pixels:
        """A map of `photo`'s size."""
        size = size_of(photo)
        if image.path in self._masked:
            mask = read_mask(self._masked[image.path]).astype(np.uint8) * ROAD
            check_copy(self._masked[image.path], size_of(mask), image.size, "its photo's pixels")
            return np.asarray(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST))
        vehicles = vehicle_classes(self.detection.train_set.taxonomy)
        boxes = image.boxes.scaled(np.divide(size, image.size))
        ignored = image.ignored.scaled(np.divide(size, image.size))
        near = grown(boxes.xyxy, 0.5 * REACH * sides(boxes.xyxy).max(1, keepdims=True))
        truth = np.where(painted(np.vstack([near, ignored.xyxy]), size), UNKNOWN, 0).astype(np.uint8)
        truth[resize(ground_near(photo, boxes, vehicles).astype(np.uint8), size) > 0] = ROAD
        return truth

    def crops(self, seed: tuple[int, ...]) -> CropDataset:
        return _RoadCrops(self, seed)

    def photos(self, labels: LabelSet) -> Photos:
        return _RoadPhotos(self, labels)


class _RoadCrops(CropDataset):
    def __init__(self, data: RoadDataModule, seed: tuple[int, ...]) -> None:
        super().__init__(data.train_set.images, np.ones(len(data.train_set.images)), data.spec, seed)
        self.data = data

    def prepare(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> Held:
        photo = resize(photo, zoomed(image.size, self.spec.zoom))
        return Held(image, photo, self.data.truth(image, photo))

    def sample(self, held: Held, rng: np.random.Generator) -> RoadBatch[np.ndarray]:
        side = self.spec.scale.crop
        zoom = self.spec.zoom * self.data.recipe.zoom_jitter ** rng.uniform(-1, 1)
        window = Window.at(held, rng.uniform(0, held.image.size, 2), zoom, side, rng.random() < 0.5)
        cells = np.s_[self.spec.stride // 2 :: self.spec.stride]
        truth = window.cut(held.extra, side, UNKNOWN)[cells, cells]
        weight = np.select([truth > 192, truth < 64], [1, 1 if self.data.masks else WEAKLY], 0)
        return RoadBatch(window.cut(held.photo, side), (truth > 192).astype(np.float32), weight.astype(np.float32))


class _RoadPhotos(Photos):
    def __init__(self, data: RoadDataModule, labels: LabelSet) -> None:
        super().__init__(labels, data.spec.zoom)
        self.data = data

    def __getitem__(self, index: int) -> WholePhoto:
        photo = super().__getitem__(index)
        pixels = resize(photo.pixels, zoomed(photo.image.size, self.zoom))
        truth = self.data.truth(photo.image, pixels)
        return photo._replace(pixels=pixels, road=(truth == ROAD, truth == 0))
