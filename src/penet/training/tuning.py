"""Fine-tuning without forgetting: some photos of the set that a network knows are mixed into its new training."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from lightning import Callback, Trainer
from torch import nn

from penet.core.errors import UserError, some
from penet.core.images import zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.terminal import console
from penet.data_modules import DetectionDataModule
from penet.data_modules.photos import trainable, upright_labels
from penet.datasets.joint import Joint, join
from penet.datasets.kinds import kind
from penet.datasets.overlap import apart_from
from penet.datasets.source import Source
from penet.detection.spec import Spec
from penet.training.settings import TrainSettings

MOST_PHOTOS = 500
AMPLE_OBJECTS = 2000  # with fewer in the new set, the learning rate is lower
LEAST_RATE = 0.2


class Gentler(Callback):
    """A small set cannot teach again what is undone, so it gets a lower rate and leaves batch statistics alone."""

    def __init__(self, labels: LabelSet) -> None:
        objects = sum(len(image.boxes) for image in labels.images)
        self.factor = min(max(math.sqrt(objects / AMPLE_OBJECTS), LEAST_RATE), 1)

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        module.schedule.base_lrs = [self.factor * rate for rate in module.schedule.base_lrs]
        for layer in module.modules():
            if self.factor < 1 and isinstance(layer, nn.BatchNorm2d):
                layer.eval()


def rehearsal(settings: TrainSettings, data: DetectionDataModule, start: Spec) -> tuple[LabelledImage, ...]:
    """Training photos of the checkpoint `start`, sized so that their zoom is as it was.

    Their labels are those of the new classes, and higher ones for the classes that are dropped.
    """
    if settings.network != "fpen" or not settings.rehearse or not _shared(start, data.spec):
        return ()
    if isinstance(settings.rehearse, str):
        return _chosen(Joint(name="joint", sets=settings.rehearse), data, start)
    assert settings.init
    with suppress(UserError, OSError, yaml.YAMLError, LookupError, TypeError, ValueError, ImportError):
        return _chosen(_recorded(settings.init.with_name("config.yaml")), data, start)
    return ()  # the checkpoint has left its run's folder, or its photos are gone


def _recorded(config: Path) -> Source:
    """The set that a run's settings name. Without a `root` here it might be downloaded, so it does not count."""
    values = yaml.safe_load(config.read_text())["data"]
    if not Path(values["root"]).exists():
        raise FileNotFoundError(values["root"])
    return kind(values["name"])(**values)


def _chosen(source: Source, data: DetectionDataModule, start: Spec) -> tuple[LabelledImage, ...]:
    known = source.following(start.held_out).load_for_training("train")
    new = data.train_set.images + data.val_set.images
    lengths = {image.path.stat().st_size for image in new}  # of a photo in both sets, only the new labels count
    images = [i for i in known.images if i.path.is_file() and i.path.stat().st_size not in lengths]
    images = [trainable(upright_labels(image)) for image in images[:: len(images) // MOST_PHOTOS + 1]]
    known = apart_from(replace(known, images=tuple(images)), data.val_set)
    closer = start.zoom / data.spec.zoom
    first_id = max(image.id for image in new) + 1
    chosen = []
    for number, image in enumerate(join([LabelSet(data.spec.taxonomy, ()), known]).images, first_id):
        size = zoomed(image.size, closer)
        gain = np.divide(size, image.size)
        boxes, ignored = (part.scaled(gain) for part in (image.boxes, image.ignored))
        chosen.append(replace(image, id=number, size=size, boxes=boxes, ignored=ignored))
    return tuple(chosen) if any((image.boxes.labels < len(data.spec.taxonomy)).any() for image in chosen) else ()


def _shared(before: Spec, after: Spec) -> bool:
    return any(name.casefold() in after.map_names for name in before.taxonomy.names)


def announce(before: Spec, data: DetectionDataModule) -> None:
    """What fine-tuning does to a detector's use on the photos that it was made for."""
    after = data.spec
    if after.network != "fpen":
        return
    if dropped := [name for name in before.taxonomy.names if name.casefold() not in after.map_names]:
        console.print(f"The new set lacks {some(dropped, 20)}, so they are dropped. keep_classes=true keeps them.")
    if data.rehearsal:
        console.print(f"{len(data.rehearsal)} of the checkpoint's own photos are mixed in, so that it keeps its skill.")
    elif _shared(before, after) and before.held_out != after.held_out:
        console.print("It may forget photos unlike the new ones. rehearse=KIND:ROOT mixes in its earlier set.")
    if not 0.8 < before.zoom / after.zoom < 1.25:
        console.print(f"The zoom changes from {before.zoom:.2f} to {after.zoom:.2f}. Prediction remembers both.")
