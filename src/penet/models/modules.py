"""CPEN and FPEN: one network and one loss, applied to clusters and to objects."""

from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from penet.core.arrays import Floats, Pixels
from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage
from penet.detection.recipe import Recipe
from penet.detection.spec import Spec
from penet.detection.stages import detect_objects, propose_chips
from penet.models import checkpoint
from penet.models.losses import focal_loss, quality_loss
from penet.models.network import CentreNetwork


class CentreModule(LightningModule):
    """Trains on batches of crops and the fields of `Targets`. The `Budget` callback sets the learning rate."""

    def __init__(self, spec: Spec, recipe: Recipe) -> None:
        super().__init__()
        self.spec, self.recipe = spec, recipe
        weights: bool | Path = recipe.weights or recipe.pretrained
        self.network = CentreNetwork(spec, weights)
        if weights and recipe.freeze_stem:
            self.network.backbone.freeze_stem()

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, heat, counted, boxes, weight = batch
        logits, codes = self.network(images)
        objects = weight.sum().clamp(min=1)
        owned = weight.nonzero(as_tuple=True)
        predicted = self.network.decode(codes[owned], *owned[1:])
        giou = generalized_box_iou_loss(predicted, boxes[owned])
        if self.recipe.heat_loss == "quality":
            # A cell is as hot as its box is good, so that scores rank boxes.
            quality = torch.ones_like(weight).index_put_(owned, (1 - giou.detach()).clamp(min=0.05))
            heat_loss = quality_loss(logits, heat * quality[..., None], counted) / objects
        else:
            heat_loss = focal_loss(logits, heat, counted) / objects
        box_loss = (giou * weight[owned]).sum() / objects
        loss: Tensor = heat_loss + self.recipe.box_weight * box_loss
        self.log_dict({"train/loss": loss, "train/heat_loss": heat_loss, "train/box_loss": box_loss})
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": self.recipe.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.recipe.learning_rate, fused=True)

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content.update(checkpoint.header(self.spec))


class CPEN(CentreModule):
    """Finds clusters in the overview."""

    def validation_step(self, sample: tuple[LabelledImage, Pixels]) -> Floats:  # type: ignore[override]
        return propose_chips(self.network.find, sample[1], sample[0].size, self.spec.scale)


class FPEN(CentreModule):
    """Finds objects in chips and in the overview. It is validated without CPEN, looking everywhere."""

    def validation_step(self, sample: tuple[LabelledImage, Pixels]) -> Boxes:  # type: ignore[override]
        return detect_objects(self.network.find, sample[1], sample[0].size, self.spec.scale)
