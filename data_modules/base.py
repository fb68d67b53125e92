"""The loaders that every kind of data set shares."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from penet import config
from penet.core.arrays import Pixels
from penet.core.boxes import sides
from penet.core.errors import UserError
from penet.core.images import check_copy, image_size, is_copy, read_upright, upright, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.data_modules.crops import Crops
from penet.data_modules.stream import CropStream
from penet.datasets.hierarchy import apply_hierarchy
from penet.datasets.overlap import apart_from
from penet.datasets.source import Source, Split
from penet.detection.mrm import Paster
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.spec import Spec

BATCH_PIXELS = 2**19


class DetectionDataModule(LightningDataModule):
    """An endless stream of training crops for one of the networks, and whole photos for validation."""

    source_type: ClassVar[type[Source]]
    paper_chips: ClassVar[int] = 10

    def __init__(
        self,
        network: NetworkName,
        recipe: Recipe | None = None,
        workers: int = 0,
        seed: int = 0,
        parents: Path | None = None,
        **data: Any,
    ) -> None:
        super().__init__()
        self.network, self.workers, self.seed, self.parents = network, workers, seed, parents
        self.recipe = recipe or config.option(Recipe, "recipe", "fast")
        self.data_settings = data
        self.paster: Paster | None = None  # the MRM callback sets it

    @cached_property
    def source(self) -> Source:
        return config.option(self.source_type, "data", self.source_type.__name__.lower(), **self.data_settings)

    def load(self, split: Split) -> LabelSet:
        """With upright photos. Fails now, not an hour into the run, if one is missing or of another shape."""
        labels = self.source.load_for_training(split)
        taxonomy = apply_hierarchy(self.parents, labels.taxonomy) if self.parents else labels.taxonomy
        return replace(labels, taxonomy=taxonomy, images=tuple(map(_upright, labels.images)))

    @cached_property
    def sides(self) -> tuple[LabelSet, LabelSet]:
        """Train and val, which share no photo."""
        train, val = self.load("train"), self.load("val")
        train = apart_from(replace(train, images=tuple(map(_trainable, train.images))), val)
        if not any(len(image.boxes) for image in train.images):
            raise UserError("The training split has no boxes. Check data.root, or label more objects.")
        if val.taxonomy.names != train.taxonomy.names:
            raise UserError("The train and val splits list different categories. Give both files the same list.")
        if not any(len(image.boxes) for image in val.images):
            raise UserError("The val split has no boxes to validate on. Label more objects, or raise data.val_share.")
        return train, val

    @property
    def train_set(self) -> LabelSet:
        return self.sides[0]

    @property
    def val_set(self) -> LabelSet:
        return self.sides[1]

    @cached_property
    def spec(self) -> Spec:
        """The network that suits the training boxes."""
        return Spec.fit(self.network, self.recipe, self.train_set, self.paper_chips)

    @property
    def batch_size(self) -> int:
        return self.recipe.batch_size or min(max(BATCH_PIXELS // self.spec.scale.crop**2, 4), 32)

    def crops_in(self, labels: LabelSet) -> float:
        """How many crops have as many pixels as these photos at the network's zoom: an epoch's worth."""
        return sum(math.prod(zoomed(image.size, self.spec.zoom)) for image in labels.images) / self.spec.scale.crop**2

    def crops(self, seed: tuple[int, ...]) -> CropStream:
        return Crops(self.train_set, self.spec, self.recipe, seed, self.paster)

    def photos(self, images: tuple[LabelledImage, ...]) -> Photos:
        return Photos(images, self.spec.zoom)

    def train_dataloader(self) -> DataLoader[Any]:
        rank, step = (self.trainer.global_rank, self.trainer.global_step) if self.trainer else (0, 0)
        pinned = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(
            self.crops((self.seed, rank, step)), self.batch_size, num_workers=self.workers, pin_memory=pinned
        )

    def val_dataloader(self) -> DataLoader[Any]:
        """Each rank takes its own photos, with no padding, so that none is scored twice."""
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        photos = self.photos(self.val_set.images[rank::ranks] or self.val_set.images[:1])
        return DataLoader(photos, batch_size=None, collate_fn=tuple, num_workers=self.workers)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch[0], LabelledImage):
            return batch  # photos are cut into windows first
        return super().transfer_batch_to_device(batch, device, dataloader_idx)


class Photos(Dataset[tuple[Any, ...]]):
    def __init__(self, images: tuple[LabelledImage, ...], zoom: float) -> None:
        self.images, self.zoom = images, zoom

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = self.images[index]
        pixels: Pixels = read_upright(image.path, zoomed(image.size, self.zoom))
        return image, pixels


def _upright(image: LabelledImage) -> LabelledImage:
    if not image.path.is_file():
        raise UserError(f"The photo {image.path} does not exist. Give the photos' folder with data.images=DIR.")
    stored, (shown, turn) = image_size(image.path), upright(image.path)
    if is_copy(shown, image.size) and not is_copy(stored, image.size):
        return image  # its labels were drawn on the upright photo
    check_copy(image.path, stored, image.size, "its labels")
    if (turn == np.eye(2)).all():
        return image
    boxes, ignored = (part.turned(turn, image.size) for part in (image.boxes, image.ignored))
    return replace(image, size=image.size if turn[0, 0] else image.size[::-1], boxes=boxes, ignored=ignored)


def _trainable(image: LabelledImage) -> LabelledImage:
    """Cut boxes at the frame, and drop those that repeat or have no area."""
    boxes = image.boxes.clipped(image.size)
    boxes = boxes[np.unique(np.column_stack([boxes.xyxy, boxes.labels]), axis=0, return_index=True)[1]]
    return replace(image, boxes=boxes[sides(boxes.xyxy).min(1) > 0], objects=(), shares=())
