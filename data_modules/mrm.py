"""MRM as a Lightning callback."""

from functools import partial
from pathlib import Path

import numpy as np
from lightning import Callback, LightningModule, Trainer

from penet.core.arrays import Mask
from penet.core.labelled import LabelledImage
from penet.data_modules.base import DetectionDataModule
from penet.datasets.masks import masks_for, read_mask
from penet.detection.mrm import Paster


class MRM(Callback):
    """Makes the trainer's `DetectionDataModule` paste rare objects onto the road in its training photos.

    The pool is attached in `setup`: Lightning starts the loader's workers, which copy the data set, before any epoch's
    hooks. Every rank builds the same pool. Photos with no mask in `masks` use the ground around their vehicles.
    """

    def __init__(self, pastes: int = 5, masks: Path | None = None) -> None:
        self.pastes, self.masks = pastes, masks

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self.attach(trainer.datamodule)  # type: ignore[attr-defined]

    def attach(self, data: DetectionDataModule) -> Paster:
        if data.paster is None:
            files = masks_for(data.train_set.images, self.masks) if self.masks else {}
            data.paster = Paster(data.train_set, data.spec.scale.zoom, self.pastes, partial(_road, files))
        return data.paster


def _road(files: dict[Path, Path], image: LabelledImage) -> Mask | None:
    if image.path not in files:
        return None
    mask = read_mask(files[image.path])
    step = max(mask.shape) // 1000 + 1
    return np.ascontiguousarray(mask[::step, ::step])
