"""The losses. Those on heat maps are hierarchical: they sum over the maps of classes and of their parents alike."""

import torch
from torch import Tensor
from torch.nn import functional


def focal_loss(logits: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """The paper's equation 1, with alpha 2 and beta 4: only an object's centre cell is positive."""
    chance, surprise = logits.sigmoid(), functional.softplus(logits)  # -log(1 - p)
    negative = chance.square() * surprise * (1 - heat).square().square()
    return (torch.where(heat == 1, (1 - chance).square() * (surprise - logits), negative) * counted).sum()


def quality_loss(logits: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """Quality focal loss: every cell is drawn to its own height of `heat`, so an object teaches many cells."""
    cross_entropy = functional.softplus(logits) - logits * heat
    return (cross_entropy * (logits.sigmoid() - heat).abs() * counted).sum()


def size_and_offset_losses(predicted: Tensor, true: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """CenterNet's: for each of (N, 4) boxes, the mean error of its sides and of its centre, in cells."""
    error = (predicted - true) / stride
    return (error[:, 2:] - error[:, :2]).abs().mean(1), (error[:, 2:] + error[:, :2]).abs().mean(1) / 2
