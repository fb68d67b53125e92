"""CPEN and FPEN, one network and one loss applied to clusters and to objects; and the road segmenter."""

from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from penet.core.arrays import Floats, Mask, Pixels
from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage
from penet.detection.recipe import Recipe
from penet.detection.spec import Spec
from penet.detection.stages import Tuning, detect_objects, propose_chips
from penet.models import checkpoint
from penet.models.losses import focal_loss, quality_loss, size_and_offset_losses
from penet.models.network import CentreNetwork
from penet.models.optimizers import build_optimizer


class CentreModule(LightningModule):
    """Trains on batches of crops and the fields of `Targets`. The `Budget` callback sets the learning rate."""

    def __init__(self, spec: Spec, recipe: Recipe, fresh: bool = True) -> None:
        """Unless `fresh`, a checkpoint will supply the weights, so none are fetched."""
        super().__init__()
        self.spec, self.recipe = spec, recipe
        weights: bool | Path = recipe.weights or recipe.pretrained
        self.network = CentreNetwork(spec, fresh and weights)
        if weights and recipe.freeze_stem:
            self.network.backbone.freeze(first_stage=recipe.freeze_stage)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, heat, counted, emphasis, boxes, weight = batch
        logits, codes = self.network(images)
        objects, owned = weight.sum().clamp(min=1), weight.nonzero(as_tuple=True)
        cells = (torch.stack([owned[2], owned[1]] * 2, -1) + 0.5) * self.spec.stride
        predicted, true = self.network.decode(codes[owned]), boxes[owned] - cells
        giou = generalized_box_iou_loss(predicted, true)
        if self.recipe.heat_loss == "quality":
            # A cell is as hot as its box is good, so that scores rank boxes.
            quality = torch.ones_like(weight).index_put_(owned, (1 - giou.detach()).clamp(min=0.05))
            heat_loss = quality_loss(logits, heat * quality[..., None], counted * emphasis[..., None]) / objects
        else:
            heat_loss = focal_loss(logits, heat, counted) / objects
        errors = self.recipe.box_weight * giou
        if self.recipe.box_loss == "l1":
            size, offset = size_and_offset_losses(predicted, true, self.spec.stride)
            errors = self.recipe.box_weight * size + offset
        box_loss = (errors * weight[owned]).sum() / objects
        loss: Tensor = heat_loss + box_loss
        self.log_dict({"train/loss": loss, "train/heat_loss": heat_loss, "train/box_loss": box_loss})
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.network, self.network.head, self.recipe)

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content.setdefault("penet", checkpoint.header(self.spec))


class CPEN(CentreModule):
    """Finds clusters in the overview."""

    def validation_step(self, sample: tuple[LabelledImage, Pixels]) -> Floats:  # type: ignore[override]
        image, pixels = sample
        chips = propose_chips(self.network.runnable(), pixels, image.size, Tuning())
        return chips.windows(image.size, self.spec.scale.zoom)


class FPEN(CentreModule):
    """Finds objects in chips and in the overview. It is validated without CPEN, looking everywhere."""

    def validation_step(self, sample: tuple[LabelledImage, Pixels]) -> Boxes:  # type: ignore[override]
        return detect_objects(self.network.runnable(), sample[1], sample[0].size, Tuning())


class RoadSegmenter(CentreModule):
    """The same network, whose one heat map says where the road is."""

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, road, weight = batch
        loss = functional.binary_cross_entropy_with_logits(self.network(images)[0][..., 0], road, weight)
        self.log("train/loss", loss)
        return loss

    def validation_step(self, sample: tuple[LabelledImage, Pixels, Mask, Mask]) -> list[int]:  # type: ignore[override]
        """Pixels of road that are found and that are missed, and those wrongly taken for road."""
        found, road, other = self.network.heat_maps(sample[1])[..., 0] > 0.5, *sample[2:]
        return [int((found & road).sum()), int((~found & road).sum()), int((found & other).sum())]
