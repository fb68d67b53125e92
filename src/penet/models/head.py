"""The head: from the neck's features to heat maps and boxes, and from those to detections."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from penet.detection.spec import Spec

PRIOR = 0.01  # every heat map starts here, so that the empty cells do not swamp the first steps


class HeadOutput(NamedTuple):
    logits: Tensor  # (B, h, w, maps): a heat map for each class, then one for each parent
    codes: Tensor  # (B, h, w, 4): each cell's box, as `CenterHead.decode` reads it


class CenterHead(nn.Module):
    """CenterNet's head, as one convolution. Subclass it to add layers, or to code boxes in another way."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        maps = spec.channels.shape[1]
        self.output = nn.Conv2d(spec.width, maps + 4, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([math.log(PRIOR / (1 - PRIOR))] * maps + [0.0] * 4))
        self.muted = nn.Buffer(torch.where(torch.tensor(spec.taxonomy.scored), 0.0, -1e4), persistent=False)
        self.around = nn.Buffer(torch.tensor([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]), persistent=False)

    def forward(self, features: Tensor) -> HeadOutput:
        """From (B, `spec.width`, h, w)."""
        output = self.output(features).permute(0, 2, 3, 1)
        return HeadOutput(output[..., :-4].float(), output[..., -4:].float())

    def decode(self, codes: Tensor) -> Tensor:
        """The xyxy pixels about the middle of its cell, from a code: an offset, and log width and height."""
        size = 5 * self.spec.stride * codes[..., 2:].clamp(-4, 5).exp()
        centre = codes[..., :2] * (self.spec.stride + size.detach() / 8)
        return torch.cat([centre - size / 2, centre + size / 2], -1)

    def peaks(self, output: HeadOutput, least_logit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The local maxima of the class heat maps, as a `Graph` returns them. Only the hot cells are looked at."""
        classes = len(self.spec.taxonomy)
        logits = output.logits[..., :classes] + self.muted
        hottest = logits.amax(-1)
        cells = (hottest > least_logit).nonzero()
        if self.spec.fitted:  # every hot cell proposes its chip: one that a peak stood for could be cut
            image, row, column = cells.unbind(1)
            best, label = logits[image, row, column].max(-1)
            return torch.cat([cells, label[:, None]], 1), self.decode(output.codes[image, row, column]), best.sigmoid()
        # Each cell's 3x3 neighbourhood, as places in the flattened maps. Past the border, the border's cell stands in.
        height, width = logits.shape[1:3]
        rows = _within(cells[:, 1:2] + self.around[:, 1], height)
        columns = _within(cells[:, 2:3] + self.around[:, 0], width)
        places = (cells[:, :1] * height + rows) * width + columns
        near = logits.reshape(-1, classes)[places]
        which, label = ((near[:, 4] >= near.amax(1)) & (near[:, 4] > least_logit)).nonzero().unbind(1)
        cells = cells[which]
        places = places[which]
        scores = near[:, 4].reshape(-1)[which * classes + label].sigmoid()
        codes = output.codes.flatten(0, 2)
        boxes = self.decode(codes[places if self.spec.voting else places[:, 4]])
        if self.spec.voting:  # the neighbours have learnt the same box, and their mean is better than any one
            steps = torch.stack([columns[which] - cells[:, 2:3], rows[which] - cells[:, 1:2]] * 2, -1)
            votes = hottest.reshape(-1)[places].sigmoid().square()[..., None] + 1e-12
            boxes = ((boxes + steps.float() * self.spec.stride) * votes).sum(1) / votes.sum(1)
        return torch.cat([cells, label[:, None]], 1), boxes, scores


def _within(indices: Tensor, length: int) -> Tensor:
    """Moves those that are one past either end, in a way that an exported graph can follow at any size."""
    return indices + (indices < 0).long() - (indices >= length).long()
