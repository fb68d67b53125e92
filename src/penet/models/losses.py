"""Heat-map losses. Both are hierarchical: they sum over the maps of classes and of their parents alike."""

import torch
from torch import Tensor
from torch.nn import functional


def focal_loss(logits: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """The paper's equation 1, with alpha 2 and beta 4: only an object's centre cell is positive."""
    surprise = functional.softplus(logits)  # -log(1 - p)
    negative = logits.sigmoid().square() * surprise * ((1 - heat).square().square() * counted[..., None])
    peaks = logits[heat == 1]
    return negative.sum() + (torch.sigmoid(-peaks).square() * functional.softplus(-peaks)).sum()


def quality_loss(logits: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """Quality focal loss: every cell is drawn to its own height of `heat`, so an object teaches many cells."""
    cross_entropy = functional.softplus(logits) - logits * heat
    return (cross_entropy * (logits.sigmoid() - heat).square()).sum(-1).mul(counted).sum()
