"""The loaders that every kind of data set shares."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from penet import config
from penet.core.arrays import Pixels
from penet.core.boxes import sides
from penet.core.errors import UserError
from penet.core.images import check_copy, image_size, read_image, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.data_modules.crops import Crops
from penet.datasets.source import Source
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.spec import Spec

LEAST_STEPS = 500  # a small set needs more passes than `recipe.epochs`


class DetectionDataModule(LightningDataModule):
    """An endless stream of training crops for one of the networks, and whole photos for validation."""

    source_type: ClassVar[type[Source]]

    def __init__(
        self, network: NetworkName, recipe: Recipe | None = None, workers: int = 0, seed: int = 0, **data: Any
    ) -> None:
        super().__init__()
        self.network, self.workers, self.seed = network, workers, seed
        self.recipe = recipe or config.option(Recipe, "recipe", "fast")
        self.source = config.option(self.source_type, "data", self.source_type.__name__.lower(), **data)

    @cached_property
    def train_set(self) -> LabelSet:
        labels = _checked(self.source.load("train"))
        labels = replace(labels, images=tuple(map(_trainable, labels.images)))
        if not any(len(image.boxes) for image in labels.images):
            raise UserError("The training split has no boxes. Check data.root, or label more objects.")
        return labels

    @cached_property
    def val_set(self) -> LabelSet:
        labels = _checked(self.source.load("val"))
        if labels.taxonomy.names != self.train_set.taxonomy.names:
            raise UserError("The train and val splits list different categories. Give both files the same list.")
        if not any(len(image.boxes) for image in labels.images):
            raise UserError("The val split has no boxes to validate on. Label more objects, or raise data.val_share.")
        return labels

    @cached_property
    def spec(self) -> Spec:
        """The network that suits the training boxes."""
        return Spec.fit(self.network, self.recipe, self.train_set)

    def crops_in(self, labels: LabelSet) -> float:
        """How many crops have as many pixels as these photos at the network's zoom: an epoch's worth."""
        return sum(math.prod(zoomed(image.size, self.spec.zoom)) for image in labels.images) / self.spec.scale.crop**2

    def steps(self, ranks: int) -> int:
        crops = self.recipe.epochs * self.crops_in(self.train_set)
        return max(LEAST_STEPS, math.ceil(crops / (self.recipe.batch_size * ranks)))

    def train_dataloader(self) -> DataLoader[Any]:
        rank, step = (self.trainer.global_rank, self.trainer.global_step) if self.trainer else (0, 0)
        crops = Crops(self.train_set, self.spec, self.recipe, seed=(self.seed, rank, step))
        return DataLoader(crops, self.recipe.batch_size, num_workers=self.workers, pin_memory=torch.cuda.is_available())

    def val_dataloader(self) -> DataLoader[Any]:
        """Each rank takes its own photos, with no padding, so that none is scored twice."""
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        photos = _Photos(self.val_set.images[rank::ranks] or self.val_set.images[:1], self.spec.zoom)
        return DataLoader(photos, batch_size=None, collate_fn=tuple, num_workers=self.workers)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch[0], LabelledImage):
            return batch  # photos are cut into windows first
        return super().transfer_batch_to_device(batch, device, dataloader_idx)


class _Photos(Dataset[tuple[LabelledImage, Pixels]]):
    def __init__(self, images: tuple[LabelledImage, ...], zoom: float) -> None:
        self.images, self.zoom = images, zoom

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[LabelledImage, Pixels]:
        image = self.images[index]
        return image, read_image(image.path, zoomed(image.size, self.zoom))


def _checked(labels: LabelSet) -> LabelSet:
    """Fail now, not an hour into the run, if a photo is missing, damaged, or not the one that was labelled."""

    def check(image: LabelledImage) -> None:
        if not image.path.is_file():
            raise UserError(f"The photo {image.path} does not exist. Give the photos' folder with data.images=DIR.")
        check_copy(image.path, image_size(image.path), image.size, "its labels")
        read_image(image.path, at_least=(1, 1))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(check, labels.images))
    return labels


def _trainable(image: LabelledImage) -> LabelledImage:
    """Cut boxes at the frame, and drop those that repeat or have no area."""
    boxes = image.boxes.clipped(image.size)
    boxes = boxes[np.unique(np.column_stack([boxes.xyxy, boxes.labels]), axis=0, return_index=True)[1]]
    return replace(image, boxes=boxes[sides(boxes.xyxy).min(1) > 0], objects=(), shares=())
