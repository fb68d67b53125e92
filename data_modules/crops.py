"""Training crops: where they are taken, at what zoom, and with which targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from penet.core.arrays import Floats, Pixels
from penet.core.boxes import Boxes, areas, centres, share_inside
from penet.core.images import PADDING, read_image, resize, size_of, zoomed
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.data_modules.transforms import Augmentation
from penet.detection.chips import non_maximum_merge, recentre
from penet.detection.recipe import Recipe
from penet.detection.spec import Spec
from penet.detection.targets import draw_targets

CROPS_A_PHOTO = 4  # decoding a photo costs more than cutting a crop from it
SHUFFLE = 128  # crops held back, so that a batch mixes photos
ANYWHERE = 0.12  # the share of crops that are not aimed at an object
OVERVIEW = 0.12  # the share of FPEN's crops at the overview's zoom
LEAST_SHOWN = 0.5  # an object with less than this share in the crop becomes an ignored region


class Crops(IterableDataset[tuple[Any, ...]]):
    """Yields a crop and the fields of its `Targets`, without end. Crops are aimed at objects, rare classes first."""

    def __init__(self, labels: LabelSet, spec: Spec, recipe: Recipe, seed: tuple[int, ...]) -> None:
        self.images, self.spec, self.recipe, self.seed = labels.images, spec, recipe, seed
        self.channels = spec.channels
        counts = np.bincount(np.concatenate([image.boxes.labels for image in self.images]))
        self.appeal = np.maximum(counts, 1.0) ** -recipe.balance
        wealth = np.sqrt([self.appeal[image.boxes.labels].sum() for image in self.images])
        self.odds = (1 - ANYWHERE) * wealth / wealth.sum() + ANYWHERE / len(wealth)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self.seed, worker.id if worker else 0])
        augment = Augmentation(int(rng.integers(2**31)))
        held: list[tuple[Pixels, Boxes]] = []
        while True:
            image = self.images[rng.choice(len(self.images), p=self.odds)]
            photo = read_image(image.path, zoomed(image.size, self.spec.zoom))
            held += [self.cut(image, photo, rng) for _ in range(CROPS_A_PHOTO)]
            while len(held) > SHUFFLE:
                pixels, boxes = augment(*held.pop(rng.integers(len(held))))
                yield np.ascontiguousarray(pixels), *self._targets(boxes)

    def cut(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> tuple[Pixels, Boxes]:
        """One crop, grey where the photo is smaller, and its boxes. Ignored regions have the label `ANY_CLASS`."""
        side, reduction = self.spec.scale.crop, np.divide(size_of(photo), image.size)
        zoom = self.spec.scale.overview if rng.random() < OVERVIEW else self.spec.zoom
        zoom *= self.recipe.zoom_jitter ** rng.uniform(-1, 1)
        middle = self._aim(image, side / zoom, rng)
        window = recentre(middle, side / zoom, image.size) * np.tile(reduction, 2)
        x1, y1, x2, y2 = window.round().astype(int)
        part = photo[y1:y2, x1:x2]
        width, height = np.minimum(zoomed(size_of(part), zoom / reduction[0]), side).tolist()
        pixels = np.full((side, side, 3), PADDING, np.uint8)
        pixels[:height, :width] = resize(part, (width, height))

        boxes = image.regions.scaled(reduction).shifted(np.array([-x1, -y1]))
        boxes = boxes.scaled(np.divide((width, height), size_of(part)))
        shown = share_inside(boxes.xyxy, np.array([0.0, 0, width, height]))
        taught = (shown >= LEAST_SHOWN) & (np.arange(len(boxes)) < len(image.boxes))
        boxes = Boxes(boxes.xyxy, np.where(taught, boxes.labels, ANY_CLASS)).clipped((width, height))
        return pixels, boxes[areas(boxes.xyxy) > 0]

    def _aim(self, image: LabelledImage, extent: float, rng: np.random.Generator) -> Floats:
        if not len(image.boxes) or rng.random() < ANYWHERE:
            return rng.uniform(0, image.size, 2)
        appeal = self.appeal[image.boxes.labels]
        target = image.boxes.xyxy[rng.choice(len(appeal), p=appeal / appeal.sum())]
        return centres(target) + rng.uniform(-0.4, 0.4, 2) * extent

    def _targets(self, boxes: Boxes) -> tuple[Any, ...]:
        objects, ignored = boxes[boxes.labels != ANY_CLASS], boxes.xyxy[boxes.labels == ANY_CLASS]
        scale = self.spec.scale
        if self.spec.network == "cpen":
            chips = non_maximum_merge(objects.xyxy, scale.chip * scale.overview / scale.zoom, self.recipe.merge_share)
            objects = Boxes(chips, np.zeros(len(chips), int))
        return draw_targets(objects, ignored, self.channels, scale.crop, self.spec.stride)
