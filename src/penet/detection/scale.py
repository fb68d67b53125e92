"""The sizes at which the networks see a photo. They follow from the training boxes."""

import math
from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Size
from penet.core.boxes import Boxes, areas, sides
from penet.core.labelled import LabelSet
from penet.detection.recipe import NetworkName, SamplingRecipe

THIN_SIDE = 11  # network pixels for the short side of a small object (the lower quartile)
LONG_SIDE = 192  # network pixels that the long side of a large object should not pass: about the receptive field
LEAST_PHOTO = 640  # network pixels for a photo's long side; a box's size says little about how thin a mast is
LEAST_GLANCE = 448  # the same for CPEN
MAX_ZOOM = 2.0
LEAST_CROP = 128
OTHER_CAMERA = 1.2  # a photo that is larger or smaller by this factor than those of training


@dataclass(frozen=True)
class Scale:
    zoom: float  # network pixels for each photo pixel, in a chip
    overview: float  # the same in this network's whole-image pass
    chip: int  # the side of a chip of fixed size, in network pixels
    crop: int  # the side of a training crop; small ones put more objects and more places in a batch


@dataclass(frozen=True)
class Usual:
    """How large things were in training. Prediction compares a photo with this to find its scale."""

    sizes: tuple[float, ...]  # the median of each class, in network pixels
    least: float  # octaves from those, between which the objects of four photos in five lie
    most: float
    photos: tuple[int, ...]  # the long side of a small, a middling and a large photo; none if that is not known
    closer: float = 1.0  # at which those photos were seen. Fine-tuning changes the zoom, and so this

    @classmethod
    def of(cls, labels: LabelSet, zoom: float) -> Usual:
        boxes = Boxes.concatenate([image.boxes for image in labels.images])
        sizes = box_sizes(boxes.xyxy)
        own = (sizes[boxes.labels == label] for label in range(len(labels.taxonomy)))
        medians = np.array([np.median(part if len(part) else sizes) for part in own])
        octaves = [np.median(octaves_from(medians, image.boxes)) for image in labels.images if len(image.boxes)]
        least, most = np.quantile(octaves, [0.1, 0.9]).round(2).tolist()
        photos = np.quantile([max(image.size) for image in labels.images], [0.02, 0.5, 0.98]).astype(int)
        return cls(tuple((zoom * medians).round(1).tolist()), least, most, tuple(photos.tolist()))

    def has_photos_of(self, size: Size) -> bool:
        return bool(self.photos) and self.photos[0] / OTHER_CAMERA < max(size) < self.photos[2] * OTHER_CAMERA


def box_sizes(xyxy: Floats) -> Floats:
    """The side of a square of the same area."""
    return np.asarray(np.sqrt(areas(xyxy).clip(min=1)))


def octaves_from(sizes: Floats, boxes: Boxes) -> Floats:
    """By how many doublings each box is larger than `sizes`, which has one for each class."""
    return np.asarray(np.log2(box_sizes(boxes.xyxy) / sizes[boxes.labels]))


def fit_scale(labels: LabelSet, recipe: SamplingRecipe, network: NetworkName = "fpen") -> Scale:
    """Choose what is not given: small objects get enough pixels, and large ones fit a crop or the overview."""
    long_sides = [max(image.size) for image in labels.images]
    photo = float(max(long_sides) if labels.resolution else np.median(long_sides))  # many tiles of a map are small
    if network == "road":
        zoom = round(min(1, LEAST_PHOTO / photo), 4)
        return Scale(zoom, zoom, 384, recipe.crop or 192)
    lengths = np.concatenate([sides(image.boxes.xyxy) for image in labels.images]).clip(min=1)
    small = float(np.quantile(lengths.min(1), 0.25))
    large, largest = map(float, np.quantile(lengths.max(1), [0.9, 0.99]))
    fitting = min(max(THIN_SIDE / small, min(1, LEAST_PHOTO / photo)), LONG_SIDE / large, MAX_ZOOM)
    zoom = recipe.zoom or fitting * recipe.closer
    overview = min(zoom / 2, LONG_SIDE / largest)
    if network == "cpen" and recipe.cluster:
        overview = min(overview, max(zoom / 3, LEAST_GLANCE / photo))
    if recipe.overview:
        overview = recipe.overview / photo
    chip = recipe.chip or _multiple_of_32(min(max(1.75 * largest * zoom, 384), 768))
    if network == "cpen" and not recipe.cluster:
        crop = chip * 2 / 3
    else:
        crop = min(max(1.33 * large * (zoom if network == "fpen" else overview), LEAST_CROP), chip * 2 / 3)
    return Scale(round(zoom, 4), round(overview, 4), chip, recipe.crop or _multiple_of_32(crop))


def _multiple_of_32(length: float) -> int:
    return 32 * math.ceil(length / 32)
