"""Pictures for W&B: detections over labels, CPEN's chips and heat, the road, and MRM's pastes."""

from typing import Any

import cv2
import numpy as np
import wandb
from lightning import Callback, LightningModule, Trainer

from penet.core.arrays import Floats, Pixels
from penet.core.boxes import Boxes
from penet.core.images import limited, read_upright, resize, size_of, zoomed
from penet.core.labelled import LabelledImage
from penet.data_modules import DetectionDataModule
from penet.evaluation import coverage
from penet.models.network import CenterNetwork
from penet.training.tracking import active_run

MOST_PICTURES = 4
MOST_BOXES = 300
SIDE = 1400


class Media(Callback):
    def __init__(self, data: DetectionDataModule) -> None:
        self.data = data
        self._pictures: dict[str, wandb.Image] = {}

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.data.copy_paste or not (run := active_run(trainer.logger)):
            return
        images = self.data.train_set.images
        rng = np.random.default_rng(0)
        pictures = []
        for image in images[:: -(-len(images) // MOST_PICTURES)]:
            pasted, photo = self.data.copy_paste(
                image, read_upright(image.path, zoomed(image.size, self.data.spec.zoom)), rng
            )
            pictures.append(self._boxed(image, photo, labels=image.boxes, pasted=pasted.boxes[len(image.boxes) :]))
        run.log({f"mrm/samples/{number}": picture for number, picture in enumerate(pictures)})

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        if batch_idx % -(-int(trainer.num_val_batches[0]) // MOST_PICTURES) or not active_run(trainer.logger):
            return
        image, photo = batch[:2]
        network = module.network
        assert isinstance(network, CenterNetwork)
        new = {}
        if self.data.network == "fpen":
            new["detections"] = self._boxed(image, photo, labels=image.boxes, detections=outputs[:MOST_BOXES])
        else:
            view = resize(photo, zoomed(image.size, self.data.spec.zoom))
            new["heat"] = wandb.Image(_glowing(view, network.heat_maps(view).max(-1)), caption=image.name)
        if self.data.network == "cpen":
            chips = Boxes.of(coverage.windows(self.data.spec, image, outputs), len(self.data.val_set.taxonomy))
            new["chips"] = self._boxed(image, photo, labels=image.boxes, chips=chips)
        # A key each: W&B shows a list of pictures badly unless they have one size.
        self._pictures |= {f"{key}/{batch_idx}": picture for key, picture in new.items()}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if run := active_run(trainer.logger):
            run.log({**self._pictures, "trainer/global_step": trainer.global_step})
        self._pictures = {}

    def _boxed(self, image: LabelledImage, photo: Pixels, **layers: Boxes) -> wandb.Image:
        """Each layer can be switched, and filtered by class and score, on the run's page."""
        names = dict(enumerate((*self.data.val_set.taxonomy.names, "chip")))
        overlays = {
            layer: {"class_labels": names, "box_data": _records(boxes.scaled(1 / np.array(image.size)), names)}
            for layer, boxes in layers.items()
        }
        photo = resize(photo, limited(size_of(photo), SIDE))
        return wandb.Image(photo, boxes=overlays, caption=image.name, file_type="jpg")


def _records(boxes: Boxes, names: dict[int, str]) -> list[dict[str, Any]]:
    return [
        {
            "position": dict(zip(("minX", "minY", "maxX", "maxY"), xyxy, strict=True)),
            "class_id": label,
            "box_caption": names[label],
            "scores": {"score": score},
        }
        for xyxy, label, score in zip(
            boxes.xyxy.tolist(), boxes.labels.tolist(), boxes.confidence.tolist(), strict=True
        )
    ]


def _glowing(view: Pixels, heat: Floats) -> Pixels:
    colours = cv2.applyColorMap((255 * np.sqrt(heat)).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return np.asarray(view // 2 + colours // 2)
