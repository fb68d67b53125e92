"""The losses. Every cell takes part, with a weight, so shapes never depend on the data and a GPU need not wait."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from penet.core.errors import UserError
from penet.detection.batches import CropBatch
from penet.detection.recipe import LossRecipe
from penet.detection.spec import Spec


class CenterNetLoss(nn.Module):
    """A heat-map loss and a box loss, as the recipe chooses them. Under `recipe=paper` it is the paper's equation 4."""

    def __init__(self, spec: Spec, recipe: LossRecipe) -> None:
        super().__init__()
        self.spec = spec
        self.recipe = recipe

    def forward(self, logits: Tensor, boxes: Tensor, batch: CropBatch[Tensor]) -> dict[str, Tensor]:
        """The terms by name, each already weighted. `boxes` are xyxy pixels about the middle of each cell."""
        true = batch.boxes - _middles(batch.boxes, self.spec.stride)
        giou = giou_loss(boxes, true)
        if self.recipe.heat_loss == "quality":
            # A cell is as hot as its box is good, so that scores rank boxes.
            quality = torch.where(batch.weight > 0, (1 - giou.detach()).clamp(min=0.05), 1)
            heat = quality_loss(logits, batch.heat * quality[..., None]) * batch.emphasis[..., None]
        else:
            heat = focal_loss(logits, batch.heat)
        terms = self.heat_terms((heat * batch.counted).sum((0, 1, 2)))
        if self.recipe.box_loss == "l1":
            size, offset = size_and_offset_losses(boxes, true, self.spec.stride)
            errors = {"size": self.recipe.box_weight * size, "offset": offset}
        else:
            errors = {"box": self.recipe.box_weight * giou}
        terms |= {name: (error * batch.weight).sum() for name, error in errors.items()}
        objects = batch.weight.sum().clamp(min=1)
        return {name: term / objects for name, term in terms.items()}

    def heat_terms(self, by_map: Tensor) -> dict[str, Tensor]:
        return {"heat": by_map[: len(self.spec.taxonomy)].sum()}


class HierarchicalLoss(CenterNetLoss):
    """The paper's section 3.4: each object is also a peak on the heat map of its parent class."""

    def __init__(self, spec: Spec, recipe: LossRecipe) -> None:
        if not spec.hierarchy:
            raise UserError("HierarchicalLoss needs the parents' heat maps. Make the recipe with hierarchy=True.")
        super().__init__(spec, recipe)

    def heat_terms(self, by_map: Tensor) -> dict[str, Tensor]:
        return super().heat_terms(by_map) | {"parent_heat": by_map[len(self.spec.taxonomy) :].sum()}


def focal_loss(logits: Tensor, heat: Tensor) -> Tensor:
    """The paper's equation 1, for each cell, with alpha 2 and beta 4: only an object's centre cell is positive."""
    chance = logits.sigmoid()
    surprise = functional.softplus(logits)  # -log(1 - p)
    negative = chance.square() * surprise * (1 - heat).square().square()
    return torch.where(heat == 1, (1 - chance).square() * (surprise - logits), negative)


def quality_loss(logits: Tensor, heat: Tensor) -> Tensor:
    """Quality focal loss: every cell is drawn to its own height of `heat`, so an object teaches many cells."""
    return functional.binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).abs()


def size_and_offset_losses(predicted: Tensor, true: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """The paper's equations 2 and 3: for each box, the mean error of its sides and of its centre, in cells."""
    start, end = ((predicted - true) / stride).chunk(2, -1)
    return (end - start).abs().mean(-1), (end + start).abs().mean(-1) / 2


def giou_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """1 - GIoU for each pair of boxes. torchvision's picks out those that overlap, which makes shapes vary."""
    # One plane an edge, as arithmetic along a last axis of four is slow on a CPU.
    start, end = predicted.movedim(-1, 0).contiguous().chunk(2)
    true_start, true_end = true.movedim(-1, 0).contiguous().chunk(2)
    shared = _area((torch.minimum(end, true_end) - torch.maximum(start, true_start)).relu())
    union = _area(end - start) + _area(true_end - true_start) - shared + 1e-7
    hull = _area(torch.maximum(end, true_end) - torch.minimum(start, true_start)) + 1e-7
    return 2 - shared / union - union / hull


def _area(sides: Tensor) -> Tensor:
    width, height = sides.unbind()
    return width * height


def _middles(boxes: Tensor, stride: int) -> Tensor:
    """(h, w, 4): x, y, x, y of the middle of each cell, in pixels."""
    rows, columns = (torch.arange(stride / 2, n * stride, stride, device=boxes.device) for n in boxes.shape[1:3])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy") * 2, -1)
