"""The optimisers of `recipe.optimizer`."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

from penet.detection.recipe import OptimizerRecipe
from penet.models.graphs import Replayed
from penet.models.hardware import fast_dtype

MOMENTUM = 0.95
ITERATIONS = 5
POLYNOMIAL = (3.4445, -4.7750, 2.0315)


def build_optimizer(
    module: nn.Module, backbone: nn.Module, output: nn.Module, recipe: OptimizerRecipe
) -> torch.optim.Optimizer:
    """Muon takes the inner layers' matrices, but not those of the `output` layer."""
    slower = set(backbone.parameters()) if recipe.backbone_rate != 1 else set()
    groups: list[dict[str, Any]] = []
    orthogonal = []
    for is_slower in sorted({False, bool(slower)}):
        rate = recipe.learning_rate * (recipe.backbone_rate if is_slower else 1)
        trained = [p for p in module.parameters() if p.requires_grad and (p in slower) == is_slower]
        inner = {p for p in trained if p.ndim in (2, 4) and min(p.shape[:2]) > 1 and p is not output.weight}
        inner = inner if recipe.optimizer == "muon" else set()
        decaying = {"lr": rate, "weight_decay": recipe.weight_decay}
        groups.append({"params": [p for p in trained if p.ndim > 1 and p not in inner], **decaying})
        groups.append({"params": [p for p in trained if p.ndim <= 1], "lr": rate, "weight_decay": 0.0})
        if inner:
            orthogonal.append(len(groups))
            groups.append({"params": [p for p in trained if p in inner], **decaying})
    return Muon(groups, orthogonal) if orthogonal else torch.optim.AdamW(groups, fused=True)


class Muon(torch.optim.AdamW):
    """Muon for the parameter groups at the indices `orthogonal`, scaled to suit AdamW's rates; AdamW for the others.

    torch's own takes no convolutions. timm's computes in bfloat16 even on hardware that has to emulate it.
    """

    def __init__(self, groups: list[dict[str, Any]], orthogonal: list[int]) -> None:
        super().__init__(groups, fused=True)
        self._step_supports_amp_scaling = False  # under float16, gradients must arrive unscaled and finite
        self._orthogonal = orthogonal
        self._directions: dict[int, tuple[list[int], Replayed]] = {}  # by group, with the ids of its momenta

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for index in self._orthogonal:
            group = self.param_groups[index]
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                with torch.no_grad():
                    directions = self._directions_for(index, weights)([weight.grad for weight in weights])
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                    torch._foreach_add_(weights, directions, alpha=-group["lr"])
            for weight in weights:
                weight.grad = None  # so AdamW passes it over
        super().step()
        return loss

    def _directions_for(self, index: int, weights: list[Tensor]) -> Replayed:
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight] = {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
        momenta = [self.state[weight]["momentum"] for weight in weights]
        ids = list(map(id, momenta))
        if index not in self._directions or self._directions[index][0] != ids:
            self._directions[index] = ids, Replayed(_Directions(momenta))
        return self._directions[index][1]


class _Directions:
    """From gradients to Muon's updates. Weights of one shape are orthogonalised as one batch."""

    def __init__(self, momenta: list[Tensor]) -> None:
        self._momenta = momenta
        alike = defaultdict(list)
        for index, momentum in enumerate(momenta):
            alike[momentum.movedim(1, -1).shape].append(index)
        self._stacks = []
        views: dict[int, Tensor] = {}
        for shape, indices in alike.items():
            stack = momenta[0].new_empty(len(indices), *shape)
            self._stacks.append(stack.flatten(2))
            views |= dict(zip(indices, stack.movedim(-1, 2), strict=True))
        self._views = [views[index] for index in range(len(momenta))]  # of the stacks, in each weight's shape

    def __call__(self, gradients: list[Tensor]) -> list[Tensor]:
        torch._foreach_lerp_(self._momenta, gradients, 1 - MOMENTUM)
        torch._foreach_copy_(self._views, gradients)
        torch._foreach_lerp_(self._views, self._momenta, MOMENTUM)
        for stack in self._stacks:
            if fast_dtype(stack.device) == torch.bfloat16:
                even = zeropower_via_newtonschulz(stack, ITERATIONS, [POLYNOMIAL], dtype=torch.bfloat16)
            else:
                even = orthogonalised(stack)
            torch.mul(even, 0.2 * max(stack.shape[1:]) ** 0.5, out=stack)
        return self._views


def orthogonalised(matrices: Tensor) -> Tensor:
    """The same Newton-Schulz iteration on the small Gram matrices: far less arithmetic, but it needs float32."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    gram = matrices @ matrices.mT
    product = None
    for left in reversed(range(ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(0, 1, 2).add_(a)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor if left else gram
    assert product is not None
    return product @ matrices
