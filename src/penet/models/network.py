"""The centre-point network that CPEN and FPEN share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from penet.core.arrays import Floats, Ints, Pixels
from penet.detection.network import Network, logit, padded
from penet.detection.spec import Spec
from penet.models.backbone import Backbone
from penet.models.head import CenterHead, HeadOutput

Head = CenterHead | Callable[[Spec], CenterHead]  # a head, or its class


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CenterNetwork(nn.Module):
    """A backbone, a top-down neck with lateral links, and a head that gives each cell heat and a box."""

    def __init__(self, spec: Spec, weights: bool | Path = False, head: Head = CenterHead) -> None:
        """`weights` are the backbone's: its published ones, those in a file, or none."""
        super().__init__()
        self.spec = spec
        self.backbone = Backbone(spec.backbone, spec.stride, spec.depth, weights)
        # Channels double with the stride, where they cost a quarter as much.
        widths = [spec.width * min(2**level, 2) for level in range(len(self.backbone.channels))]
        self.lateral = nn.ModuleList(_block(c, w, 1) for c, w in zip(self.backbone.channels, widths, strict=True))
        self.smooth = nn.ModuleList(_block(w, finer, 3) for w, finer in zip(widths, widths[:1] + widths, strict=False))
        self.head = head if isinstance(head, CenterHead) else head(spec)
        self.multiple = max(self.backbone.coarsest, spec.stride)  # of which the input's sides must be
        self.to(memory_format=torch.channels_last)

    @property
    def device(self) -> torch.device:
        return self.backbone.mean.device

    def forward(self, images: Tensor) -> HeadOutput:
        """From uint8 RGB of the shape (B, H, W, 3)."""
        levels = self.backbone(images.permute(0, 3, 1, 2))
        cells = images.shape[1] // self.spec.stride, images.shape[2] // self.spec.stride
        merged = None
        for index in reversed(range(len(levels))):
            level = self.lateral[index](levels[index])
            level = level if merged is None else level + functional.interpolate(merged, level.shape[2:])
            if index == 0 and level.shape[2:] != cells:
                level = functional.interpolate(level, cells, mode="bilinear")
            merged = self.smooth[index](level)
        output: HeadOutput = self.head(merged)
        return output

    def peaks(self, images: Tensor, least_logit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.head.peaks(self(images), least_logit)

    def unused_parameters(self) -> list[str]:
        """Those that no output depends on. Some timm models keep the stages beyond `spec.depth`."""
        trained = {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
        was_training = self.training
        images = torch.zeros(1, 2 * self.multiple, 2 * self.multiple, 3, dtype=torch.uint8, device=self.device)
        total = torch.cat(self.eval()(images), -1).sum()
        self.train(was_training)
        gradients = torch.autograd.grad(total, list(trained.values()), allow_unused=True)
        return [name for name, gradient in zip(trained, gradients, strict=True) if gradient is None]

    def fold(self) -> CenterNetwork:
        """For prediction: each plain batch norm that directly follows a convolution becomes part of it."""
        outputs: dict[int, tuple[nn.Module, Tensor]] = {}
        pairs: dict[nn.Module, Any] = {}

        def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            if type(layer) is nn.Conv2d:
                outputs[id(output)] = layer, output
            elif type(layer) is nn.BatchNorm2d and id(inputs[0]) in outputs:
                pairs[layer] = outputs[id(inputs[0])][0]

        hooks = [layer.register_forward_hook(note) for layer in self.modules()]
        self.heat_maps(np.zeros((2 * self.multiple, 2 * self.multiple, 3), np.uint8))
        for hook in hooks:
            hook.remove()
        for name, norm in [(name, layer) for name, layer in self.named_modules() if layer in pairs]:
            fused = fuse_conv_bn_eval(pairs[norm], norm)
            pairs[norm].weight = fused.weight
            pairs[norm].bias = fused.bias
            self.set_submodule(name, nn.Identity())
        return self

    def runnable(self) -> Network:
        """For `penet.detection.stages`, with the weights as they are and under the caller's autocast."""

        def graph(images: Pixels, min_score: float) -> tuple[Ints, Floats, Floats]:
            with torch.no_grad():
                parts = self.peaks(torch.tensor(images, device=self.device), torch.tensor(logit(min_score)))
            where, boxes, scores = (part.cpu().numpy() for part in parts)
            return where, boxes, scores

        return Network(self.spec, graph, self.multiple)

    @torch.no_grad()
    def heat_maps(self, photo: Pixels) -> Floats:
        """Each class's, at the size of `photo`."""
        images = torch.tensor(padded(photo[None], self.multiple), device=self.device)
        maps = self(images)[0][..., : len(self.spec.taxonomy)].permute(0, 3, 1, 2)
        maps = functional.interpolate(maps, scale_factor=self.spec.stride, mode="bilinear").sigmoid()
        return np.asarray(maps[0].permute(1, 2, 0).float().cpu().numpy()[: photo.shape[0], : photo.shape[1]])
