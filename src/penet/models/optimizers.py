"""The optimisers of `recipe.optimizer`."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

from penet.detection.recipe import Recipe
from penet.models.hardware import fast_dtype

MOMENTUM = 0.95
ITERATIONS = 5
POLYNOMIAL = (3.4445, -4.7750, 2.0315)


def build_optimizer(network: nn.Module, head: nn.Conv2d, recipe: Recipe) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    weights = [p for p in trained if p.ndim > 1]
    inner = [p for p in weights if p.ndim in (2, 4) and min(p.shape[:2]) > 1 and p is not head.weight]
    inner = inner if recipe.optimizer == "muon" else []
    groups: list[dict[str, Any]] = [
        {"params": [p for p in weights if not any(p is q for q in inner)], "weight_decay": recipe.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if not inner:
        return torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
    groups.append({"params": inner, "weight_decay": recipe.weight_decay})
    return Muon(groups, recipe.learning_rate, foreach=True)


class Muon(torch.optim.AdamW):
    """Muon for the last parameter group, scaled to share AdamW's learning rate, and AdamW for the others.

    torch's own takes no convolutions. timm's computes in bfloat16 even on hardware that has to emulate it.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[-1]
        with torch.no_grad():
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                direction = self._direction(weight)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])
                weight.grad = None  # so AdamW passes it over
        super().step()
        return loss

    def _direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        if "momentum" not in (state := self.state[weight]):
            state |= {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
        ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).movedim(1, -1)
        matrix = ahead.flatten(1)
        if fast_dtype(weight.device) == torch.bfloat16:
            even = zeropower_via_newtonschulz(matrix, ITERATIONS, [POLYNOMIAL], dtype=torch.bfloat16)
        else:
            even = orthogonalised(matrix)
        return even.mul(0.2 * max(matrix.shape) ** 0.5).reshape(ahead.shape).movedim(-1, 1)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same Newton-Schulz iteration on the small Gram matrix: far less arithmetic, but it needs float32."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    (a, b, c), gram, product = POLYNOMIAL, matrix @ matrix.T, None
    for left in reversed(range(ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor if left else gram
    assert product is not None
    return product @ matrix
