"""The centre-point network that CPEN and FPEN share."""

import math
from contextlib import nullcontext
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

PRIOR = 0.01  # every heat map starts here, so that the empty cells do not swamp the first steps


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CentreNetwork(nn.Module):
    """A backbone, a top-down neck with lateral links, and a head that gives each cell heat and a box."""

    def __init__(self, spec: Spec, weights: bool | Path = False) -> None:
        super().__init__()
        self.spec, self.stride, self.classes = spec, spec.stride, len(spec.taxonomy)
        self.backbone = Backbone(spec.backbone, spec.stride, spec.depth, weights)
        # Channels double with the stride, where they cost a quarter as much.
        widths = [spec.width * min(2**level, 2) for level in range(len(self.backbone.channels))]
        self.lateral = nn.ModuleList(_block(c, w, 1) for c, w in zip(self.backbone.channels, widths, strict=True))
        self.smooth = nn.ModuleList(_block(w, finer, 3) for w, finer in zip(widths, widths[:1] + widths, strict=False))
        maps = spec.channels.shape[1]
        self.head = nn.Conv2d(spec.width, maps + 4, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([math.log(PRIOR / (1 - PRIOR))] * maps + [0.0] * 4))
        self.multiple = max(self.backbone.coarsest, self.stride)
        self.muted = nn.Buffer(torch.where(torch.tensor(spec.taxonomy.scored), 0.0, -1e4), persistent=False)
        self.around = nn.Buffer(torch.tensor([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]), persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From uint8 (B, H, W, 3) to heat logits (B, h, w, maps) and box codes (B, h, w, 4)."""
        levels = self.backbone(images.permute(0, 3, 1, 2))
        cells = images.shape[1] // self.stride, images.shape[2] // self.stride
        merged = None
        for index in reversed(range(len(levels))):
            level = self.lateral[index](levels[index])
            level = level if merged is None else level + functional.interpolate(merged, level.shape[2:])
            if index == 0 and level.shape[2:] != cells:
                level = functional.interpolate(level, cells, mode="bilinear")
            merged = self.smooth[index](level)
        output = self.head(merged).permute(0, 2, 3, 1)
        return output[..., :-4].float(), output[..., -4:].float()

    def decode(self, codes: Tensor) -> Tensor:
        """The xyxy pixels about the middle of its cell, from a code: an offset, and log width and height."""
        size = 5 * self.stride * codes[..., 2:].clamp(-4, 5).exp()
        centre = codes[..., :2] * (self.stride + size.detach() / 8)
        return torch.cat([centre - size / 2, centre + size / 2], -1)

    def peaks(self, images: Tensor, least_logit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The local maxima of the class heat maps, as a `Graph` returns them. Only the hot cells are looked at."""
        logits, codes = self(images)
        logits = logits[..., : self.classes] + self.muted
        hottest, height, width = logits.amax(-1), logits.shape[1], logits.shape[2]
        cells = (hottest > least_logit).nonzero()
        if self.spec.fitted:  # every hot cell proposes its chip: one that a peak stood for could be cut
            image, row, column = cells.unbind(1)
            best, label = logits[image, row, column].max(-1)
            return torch.cat([cells, label[:, None]], 1), self.decode(codes[image, row, column]), best.sigmoid()
        # Each cell's 3x3 neighbourhood, as places in the flattened maps. Past the border, the border's cell stands in.
        rows, columns = cells[:, 1:2] + self.around[:, 1], cells[:, 2:3] + self.around[:, 0]
        rows, columns = rows + (rows < 0).long() - (rows >= height).long(), columns + (columns < 0).long()
        columns = columns - (columns >= width).long()
        places = (cells[:, :1] * height + rows) * width + columns
        near = logits.reshape(-1, self.classes)[places]
        which, label = ((near[:, 4] >= near.amax(1)) & (near[:, 4] > least_logit)).nonzero().unbind(1)
        cells, places, scores = cells[which], places[which], near[:, 4].reshape(-1)[which * self.classes + label]
        boxes = self.decode(codes.reshape(-1, 4)[places if self.spec.voting else places[:, 4]])
        if self.spec.voting:  # the neighbours have learnt the same box, and their mean is better than any one
            steps = torch.stack([columns[which] - cells[:, 2:3], rows[which] - cells[:, 1:2]] * 2, -1)
            votes = hottest.reshape(-1)[places].sigmoid().square()[..., None] + 1e-12
            boxes = ((boxes + steps.float() * self.stride) * votes).sum(1) / votes.sum(1)
        return torch.cat([cells, label[:, None]], 1), boxes, scores.sigmoid()

    def fold(self) -> CentreNetwork:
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
            pairs[norm].weight, pairs[norm].bias = fused.weight, fused.bias
            self.set_submodule(name, nn.Identity())
        return self

    def runnable(self, dtype: torch.dtype | None = None) -> Network:
        """For `penet.detection.stages`. With no `dtype`, the caller's autocast holds."""

        def graph(images: Pixels, min_score: float) -> tuple[Ints, Floats, Floats]:
            device = self.head.weight.device
            mixed = torch.autocast(device.type, dtype) if dtype in (torch.bfloat16, torch.float16) else nullcontext()
            with torch.no_grad(), mixed:
                parts = self.peaks(torch.tensor(images, device=device), torch.tensor(logit(min_score)))
            where, boxes, scores = (part.cpu().numpy() for part in parts)
            return where, boxes, scores

        return Network(self.spec, graph, self.multiple)

    @torch.no_grad()
    def heat_maps(self, photo: Pixels) -> Floats:
        """Each class's, at the size of `photo`."""
        images = torch.tensor(padded(photo[None], self.multiple), device=self.head.weight.device)
        maps = self(images)[0][..., : self.classes].permute(0, 3, 1, 2)
        maps = functional.interpolate(maps, scale_factor=self.stride, mode="bilinear").sigmoid()
        return np.asarray(maps[0].permute(1, 2, 0).float().cpu().numpy()[: photo.shape[0], : photo.shape[1]])
