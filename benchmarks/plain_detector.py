"""A plain centre-point detector, as a yardstick for `recipe=fast` on whatever CPU this runs on.

python benchmarks/plain_detector.py VISDRONE_ROOT MINUTES

ResNet-18 cut at stride 16, the focal loss, GIoU on the 3x3 cells about a centre, and AdamW. It trains on 192 px crops
of photos that are 960 px wide, and sees a val photo in one pass. Only reading and scoring are penet's.
"""

import itertools
import math
import sys
import time

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from penet.core.boxes import Boxes, centres, sides
from penet.core.images import read_upright, resize, zoomed
from penet.datasets.visdrone import VisDrone
from penet.evaluation import coco
from penet.models.hardware import fast_dtype, keep_freed_memory

WIDTH, CROP, BATCH, STRIDE, CLASSES, RATE = 960, 192, 12, 4, 10, 2e-3
MIDDLES = (np.stack(np.meshgrid(*[np.arange(CROP // STRIDE)] * 2), -1) + 0.5) * STRIDE


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = timm.create_model("resnet18.a1_in1k", True, features_only=True, out_indices=(1, 2, 3))
        self.lateral = nn.ModuleList(nn.Conv2d(channels, 64, 1) for channels in (64, 128, 256))
        self.neck = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
        self.head = nn.Conv2d(64, CLASSES + 4, 1)
        self.head.bias.data = torch.tensor([-4.6] * CLASSES + [0.0] * 4)

    def forward(self, pixels):
        """Heat logits, and each cell's box about its middle."""
        dtype = fast_dtype(torch.device("cpu"))
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            levels = self.backbone((torch.tensor(pixels).permute(0, 3, 1, 2) - 115.0) / 58)
            size = levels[0].shape[2:]
            merged = sum(functional.interpolate(link(x), size) for link, x in zip(self.lateral, levels, strict=True))
            output = self.head(self.neck(merged)).float().permute(0, 2, 3, 1)
        middle, half = STRIDE * output[..., -4:-2], 8 * output[..., -2:].clamp(max=5).exp()
        return output[..., :CLASSES], torch.cat([middle - half, middle + half], -1)


def reduced(image):
    size = zoomed(image.size, WIDTH / image.size[0])
    boxes = image.boxes[image.boxes.labels < CLASSES].scaled(np.divide(size, image.size))
    return resize(read_upright(image.path, size), size), boxes


def crop(photo, boxes, aim, rng):
    x, y = np.clip(aim + rng.uniform(-0.9, -0.1, 2) * CROP, 0, np.subtract(photo.shape[1::-1], CROP)).astype(int)
    boxes = boxes.shifted(np.array([-x, -y]))
    boxes = boxes[((centres(boxes.xyxy) >= 0) & (centres(boxes.xyxy) < CROP)).all(1)].clipped((CROP, CROP))
    heat, true = np.zeros((*MIDDLES.shape[:2], CLASSES), np.float32), np.zeros((*MIDDLES.shape[:2], 4), np.float32)
    for box, label in zip(boxes.xyxy, boxes.labels, strict=True):
        column, row = (centres(box) // STRIDE).astype(int)
        distance = (MIDDLES - MIDDLES[row, column]) / np.maximum(sides(box) / 6, 2)
        heat[..., label] = np.maximum(heat[..., label], np.exp(-0.5 * (distance**2).sum(-1)))
        near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        true[near] = box - np.tile(MIDDLES[near], 2)
    return photo[y : y + CROP, x : x + CROP], heat, true


def train(network, images, seconds):
    photos, rng = [reduced(image) for image in images], np.random.default_rng(0)
    aims = [(*photo, middle) for photo in photos for middle in centres(photo[1].xyxy)]
    labels = np.concatenate([boxes.labels for _, boxes in photos])
    odds = np.bincount(labels)[labels] ** -0.5
    optimizer, start = torch.optim.AdamW(network.parameters(), RATE), time.monotonic()
    for step in itertools.count():
        if (progress := (time.monotonic() - start) / seconds) >= 1:
            return step * BATCH
        optimizer.param_groups[0]["lr"] = RATE * min(progress / 0.03, (1 + math.cos(math.pi * progress)) / 2)
        crops = [crop(*aims[index], rng) for index in rng.choice(len(aims), BATCH, p=odds / odds.sum())]
        pixels, heat, true = map(np.stack, zip(*crops, strict=True))
        (logits, boxes), heat, true = network(pixels), torch.tensor(heat), torch.tensor(true)
        chance, owned = logits.sigmoid().clamp(1e-4, 1 - 1e-4), true[..., 2] > true[..., 0]
        misses, alarms = (1 - chance) ** 2 * chance.log(), chance**2 * (1 - heat) ** 4 * (1 - chance).log()
        loss = -torch.where(heat == 1, misses, alarms).sum() / (heat == 1).sum().clamp(min=1)
        (loss + 2 * generalized_box_iou_loss(boxes[owned], true[owned], "mean")).backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def detect(network, image):
    photo = reduced(image)[0]
    (logits,), (boxes,) = network(np.pad(photo, ((0, -len(photo) % 16), (0, 0), (0, 0)))[None])
    heat = logits.sigmoid().permute(2, 0, 1)
    scores, places = (heat * (heat == functional.max_pool2d(heat, 3, 1, 1))).flatten().topk(500)
    labels, rows, columns = torch.unravel_index(places, heat.shape)
    xyxy = boxes[rows, columns] + (torch.stack([columns, rows] * 2, 1) + 0.5) * STRIDE
    return Boxes(xyxy.double().numpy() * image.size[0] / WIDTH, labels.numpy(), scores.double().numpy())


if __name__ == "__main__":
    keep_freed_memory()
    torch.manual_seed(0)
    source = VisDrone(root=sys.argv[1])
    network, val = Plain().to(memory_format=torch.channels_last), source.load("val")
    seen = train(network, source.load("train").images, 60 * float(sys.argv[2]))
    metrics = coco.score(val, {image.id: detect(network.eval(), image) for image in val.images})
    print(f"{seen} crops of {CROP} px: {coco.headline(metrics)}")
