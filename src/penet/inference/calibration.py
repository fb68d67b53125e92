"""Calibrating a checkpoint for int8, and keeping the result only if it costs next to no accuracy."""

from dataclasses import replace
from math import ceil, prod
from pathlib import Path

import torch

from penet.core.arrays import Pixels
from penet.core.boxes import Boxes
from penet.core.images import read_upright, zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import threaded_map
from penet.core.terminal import console
from penet.detection.recipe import NetworkName
from penet.detection.stages import CHIP_SCORE, InferenceConfig, detect_objects, find_clusters
from penet.evaluation import coco, coverage
from penet.inference.bundle import Model
from penet.inference.export import input_ranges, to_model
from penet.inference.loading import remember_model
from penet.inference.openvino_runtime import has_vnni, on_openvino, streams
from penet.inference.quantization import quantized
from penet.inference.settings import Precision
from penet.models import checkpoint

MOST_IMAGES = 64  # of val, on which int8 is compared with floating point
MOST_PIXELS = 70e6
LEAST_OBJECTS = 200  # with fewer, chance decides the comparison
MOST_LOSS = {"fpen": 0.3, "cpen": 1.0}  # AP, and points of CPEN's gain
SECOND_SAMPLE = 3  # times the images, for a loss within a factor of 2 of that: on 47, chance moves it by about 0.2 AP


def calibrate(path: Path, name: NetworkName, crops: Pixels, val: LabelSet, train: LabelSet) -> None:
    """Measure the ranges on a batch of training `crops`, check them on `val`, and store them in the checkpoint.

    Training photos show what rounding costs as well, so they make up for a val set with too few objects.
    """
    if _objects(val) < LEAST_OBJECTS:
        val = replace(val, images=tuple(replace(i, id=n) for n, i in enumerate(val.images + train.images)))
    if _objects(val) < LEAST_OBJECTS:
        console.print(f"The set has under {LEAST_OBJECTS} objects to check int8 on, so prediction will not use that.")
        return
    network, _ = checkpoint.load_network(path, name)
    ranges = input_ranges(network, torch.from_numpy(crops))
    if (model := to_model(network, ranges)) is None or model.int8 is None:
        return
    # The checkpoint may predict on a better CPU, so this one's overflow must not count against it.
    checked = model if has_vnni() else replace(model, int8=quantized(model.onnx, ranges, paired=True))
    loss, images = _int8_loss(checked, val)
    if safe := loss <= MOST_LOSS[name]:
        content = checkpoint.read(path)
        content["penet"]["ranges"] = ranges
        checkpoint.write(path, content)
    verdict = "will use that on CPUs with VNNI" if safe else "will not use that"
    console.print(f"In int8 it scores {-loss:+.2f} on {images} images, so prediction {verdict}.")
    remember_model(path, name, model)


def _int8_loss(model: Model, val: LabelSet) -> tuple[float, int]:
    """What int8 costs, and on how many val images: more of them, if a few leave the verdict in doubt."""
    few = _sample(val, model.spec.zoom, 1)
    more = _sample(val, model.spec.zoom, SECOND_SAMPLE)
    limit = MOST_LOSS[model.spec.network]
    for sample in (few, more):
        loss = _score(model, "half", sample) - _score(model, "int8", sample)
        if len(few.images) == len(more.images) or not limit / 2 < loss < 2 * limit:
            break
    return loss, len(sample.images)


def _objects(labels: LabelSet) -> int:
    return sum(len(image.boxes) for image in labels.images)


def _sample(val: LabelSet, zoom: float, times: int) -> LabelSet:
    pixels = sum(prod(zoomed(image.size, zoom)) for image in val.images)
    affordable = max(len(val.images) / MOST_IMAGES, pixels / MOST_PIXELS)
    stride = ceil(min(affordable, max(1, _objects(val) // LEAST_OBJECTS)) / times)
    return LabelSet(val.taxonomy, tuple(image for image in val.images if len(image.boxes))[::stride])


def _score(model: Model, precision: Precision, truth: LabelSet) -> float:
    network = on_openvino(model, precision, many=True)
    spec = model.spec

    def find(image: LabelledImage) -> tuple[int, Boxes]:
        pixels = read_upright(image.path, zoomed(image.size, spec.zoom))
        if spec.network == "fpen":
            return image.id, detect_objects(network, pixels, image.size, InferenceConfig())
        return image.id, find_clusters(network, pixels, image.size, CHIP_SCORE[spec.fitted])

    found = dict(threaded_map(find, truth.images, streams()))
    if spec.network == "fpen":
        return float(coco.score(truth, found)[coco.MONITOR])
    windows = {image.id: coverage.windows(spec, image, found[image.id]) for image in truth.images}
    return float(coverage.score(truth, windows)[coverage.MONITOR])
