"""The centre-point network that CPEN and FPEN share."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes
from penet.core.images import PADDING
from penet.detection.spec import Spec
from penet.models.backbone import Backbone

PRIOR = 0.01  # every heat map starts here, so that the empty cells do not swamp the first steps
CELLS_A_PEAK = 32  # a window yields at most one peak for this many cells, or 100 if that is more


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class CentreNetwork(nn.Module):
    """A backbone, a top-down neck with lateral links, and a head that gives each cell heat and a box."""

    def __init__(self, spec: Spec, weights: bool | Path = False) -> None:
        super().__init__()
        self.stride, self.classes = spec.stride, len(spec.taxonomy)
        self.backbone = Backbone(spec.backbone, spec.stride, spec.depth, weights)
        # Channels double with the stride, where they cost a quarter as much.
        widths = [spec.width * min(2**level, 2) for level in range(len(self.backbone.channels))]
        self.lateral = nn.ModuleList(_block(c, w, 1) for c, w in zip(self.backbone.channels, widths, strict=True))
        self.smooth = nn.ModuleList(_block(w, finer, 3) for w, finer in zip(widths, widths[:1] + widths, strict=False))
        maps = spec.channels.shape[1]
        self.head = nn.Conv2d(spec.width, maps + 4, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([math.log(PRIOR / (1 - PRIOR))] * maps + [0.0] * 4))
        self.reported = nn.Buffer(torch.tensor(spec.taxonomy.scored).float(), persistent=False)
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

    def decode(self, codes: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """The xyxy pixels that the codes of these cells stand for: a centre offset, and log width and height."""
        size = 5 * self.stride * codes[..., 2:].clamp(-4, 5).exp()
        cell = (torch.stack([columns, rows], -1) + 0.5) * self.stride
        centre = cell + codes[..., :2] * (self.stride + size.detach() / 8)
        return torch.cat([centre - size / 2, centre + size / 2], -1)

    def peaks(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The highest local maxima of the class heat maps: xyxy (B, K, 4), labels and scores (B, K)."""
        logits, codes = self(images)
        heat = (logits[..., : self.classes].sigmoid() * self.reported).permute(0, 3, 1, 2)
        heat = (heat * (heat == functional.max_pool2d(heat, 3, 1, 1))).permute(0, 2, 3, 1)
        batch, height, width, _ = heat.shape
        count = min(max(100, height * width // CELLS_A_PEAK), height * width * self.classes)
        scores, where = heat.reshape(batch, -1).topk(count)
        cell = where // self.classes
        codes = codes.reshape(batch, -1, 4).gather(1, cell[..., None].expand(-1, -1, 4))
        return self.decode(codes, cell // width, cell % width), where % self.classes, scores

    @torch.no_grad()
    def find(self, windows: Pixels, min_score: float) -> list[Boxes]:
        """`peaks` for numpy windows of any size: the function that `penet.detection.stages` asks for."""
        images = torch.from_numpy(windows).to(self.head.weight.device)
        multiple = max(self.backbone.coarsest, self.stride)
        if any(extra := [-length % multiple for length in windows.shape[1:3]]):
            images = functional.pad(images, (0, 0, 0, extra[1], 0, extra[0]), value=PADDING)
        xyxy, labels, scores = (part.cpu().numpy() for part in self.peaks(images))
        wanted = (scores > min_score) & np.isfinite(xyxy).all(-1)
        return [Boxes(xyxy[i, w].astype(float), labels[i, w], scores[i, w].astype(float)) for i, w in enumerate(wanted)]
