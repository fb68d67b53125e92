"""The optimisers of `recipe.optimizer`."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

from penet.detection.recipe import Recipe
from penet.models.hardware import fast_dtype

MOMENTUM = 0.95
_ITERATION = [(3.4445, -4.7750, 2.0315)]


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
        matrix, dtype = ahead.flatten(1), fast_dtype(weight.device)
        dtype = dtype if dtype == torch.bfloat16 else torch.float32
        even: Tensor = zeropower_via_newtonschulz(matrix, 5, _ITERATION, dtype=dtype)
        return even.mul(0.2 * max(matrix.shape) ** 0.5).reshape(ahead.shape).movedim(-1, 1)
