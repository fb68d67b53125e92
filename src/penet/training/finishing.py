"""What a finished run leaves for later steps: a chip score and int8 ranges in best.ckpt, or road masks."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from penet.core.files import below, write_json
from penet.core.images import limited, read_upright, resize, zoomed
from penet.core.labelled import LabelSet
from penet.core.output import OutputFolder
from penet.core.parallel import threaded_map
from penet.core.terminal import console, track
from penet.data_modules import DetectionDataModule, RoadDataModule
from penet.datasets import masks
from penet.detection.scale import LEAST_PHOTO
from penet.detection.stages import CHIP_SCORE, Tuning, detect_objects, propose_chips
from penet.evaluation import coco, coverage
from penet.inference.bundle import Model
from penet.inference.export import input_ranges, to_model
from penet.inference.quantization import quantized
from penet.inference.runtimes import has_vnni, on_openvino, remember_model, streams
from penet.models import checkpoint
from penet.models.hardware import best_device, fast_dtype
from penet.training.keeper import Scoring

LEAST_STEPS = 100  # a shorter run is only a trial
CALIBRATION_PIXELS = 2**21
MOST_IMAGES, MOST_PIXELS = 64, 70e6  # of val, on which int8 is compared with floating point
CHIP_SCORES = (CHIP_SCORE[True], 0.22, 0.15, 0.1)
LEAST_HELD = (0.9, 0.55)  # of the small objects, and of the large ones
MOST_LOSS = {"fpen": 0.3, "cpen": 1.0}  # AP, and points of CPEN's gain
SECOND_SAMPLE = 3  # times the images, for a loss within a factor of 2 of that: on 47, chance moves it by about 0.2 AP


def finish(out: OutputFolder, data: DetectionDataModule, best: dict[str, Any]) -> None:
    """Each step may be repeated, so a run that was stopped here can be completed later."""
    write_json(out.path / "metrics.json", best, indent=2)
    if isinstance(data, RoadDataModule):
        _write_masks(out, data)
        return
    if data.spec.fitted:
        _choose_chip_score(out.path / "best.ckpt", data)
    if checkpoint.read(out.path / "last.ckpt")["global_step"] >= LEAST_STEPS:
        _calibrate(out.path / "best.ckpt", data)


def mark_finished(out: OutputFolder) -> None:
    content = checkpoint.read(out.path / "last.ckpt")
    content["penet"]["finished"] = True
    checkpoint.write(out.path / "last.ckpt", content)


def is_finished(out: OutputFolder, last: dict[str, Any]) -> bool:
    return "finished" in last["penet"] and all((out.path / name).exists() for name in ("metrics.json", *out.written()))


def _sample(data: DetectionDataModule, times: int = 1) -> LabelSet:
    images = data.val_set.images
    share = min(MOST_IMAGES / len(images), MOST_PIXELS / (data.crops_in(data.val_set) * data.spec.scale.crop**2))
    stride = int(np.ceil(1 / share / times))
    return LabelSet(data.val_set.taxonomy, tuple(i for i in images if len(i.boxes))[::stride])


def _choose_chip_score(path: Path, data: DetectionDataModule) -> None:
    """A briefly trained CPEN needs a lower one. With none that will do it is 0, and prediction looks everywhere."""
    network = checkpoint.load_network(path, "cpen")[0].to(best_device()).runnable(fast_dtype(best_device()))
    images, content = _sample(data).images, checkpoint.read(path)
    photos = [resize(read_upright(i.path, size := zoomed(i.size, data.spec.zoom)), size) for i in images]

    def holds_enough(score: float) -> bool:
        chips = [
            propose_chips(network, p, i.size, Tuning(chip_score=score)) for i, p in zip(images, photos, strict=True)
        ]
        return bool((np.array(coverage.shares_held(images, chips, data.spec.scale.zoom)) >= LEAST_HELD).all())

    content["penet"]["threshold"] = score = next(filter(holds_enough, CHIP_SCORES), 0.0)
    checkpoint.write(path, content)
    if not score:
        console.print("These chips miss too many objects, so prediction will look everywhere. Train CPEN for longer.")


def _calibrate(path: Path, data: DetectionDataModule) -> None:
    network, _ = checkpoint.load_network(path, data.network)
    crops = islice(data.crops((data.seed,)), max(4, CALIBRATION_PIXELS // data.spec.scale.crop**2))
    ranges = input_ranges(network, torch.from_numpy(np.stack([crop[0] for crop in crops])))
    if (model := to_model(network, ranges)) is None or model.int8 is None:
        return
    # The checkpoint may predict on a better CPU, so this one's overflow must not count against it.
    checked = model if has_vnni() else replace(model, int8=quantized(model.onnx, ranges, paired=True))
    loss, images = _int8_loss(checked, data)
    if safe := loss <= MOST_LOSS[data.network]:
        content = checkpoint.read(path)
        content["penet"]["ranges"] = ranges
        checkpoint.write(path, content)
    verdict = "will use that on CPUs with VNNI" if safe else "will not use that"
    console.print(f"In int8 it scores {-loss:+.2f} on {images} images, so prediction {verdict}.")
    remember_model(path, data.network, model)


def _int8_loss(model: Model, data: DetectionDataModule) -> tuple[float, int]:
    """What int8 costs, and on how many val images: more of them, if a few leave the verdict in doubt."""
    few, more, limit = _sample(data), _sample(data, SECOND_SAMPLE), MOST_LOSS[data.network]
    for sample in (few, more):
        loss = _score(model, False, sample) - _score(model, True, sample)
        if len(few.images) == len(more.images) or not limit / 2 < loss < 2 * limit:
            break
    return loss, len(sample.images)


def _score(model: Model, int8: bool, truth: LabelSet) -> float:
    network, is_fpen = on_openvino(model, "int8" if int8 else "half", many=True), model.spec.network == "fpen"

    def output(index: int) -> object:
        size = truth.images[index].size
        pixels = read_upright(truth.images[index].path, zoomed(size, model.spec.zoom))
        if is_fpen:
            return detect_objects(network, pixels, size, Tuning())
        return propose_chips(network, pixels, size, Tuning()).windows(size, model.spec.scale.zoom)

    outputs = threaded_map(output, range(len(truth.images)), streams())
    protocol: Scoring = coco if is_fpen else coverage
    return float(protocol.score(truth, dict(zip([i.id for i in truth.images], outputs, strict=True)))[protocol.MONITOR])


def _write_masks(out: OutputFolder, data: RoadDataModule) -> None:
    network = checkpoint.load_network(out.path / "best.ckpt", "road")[0].to(best_device())
    with out.updating() as scratch:
        for image in track(data.detection.train_set.images, "Writing masks"):
            size, path = limited(image.size, LEAST_PHOTO), below(scratch / masks.FOLDER, image.name, ".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(network.heat_maps(resize(read_upright(image.path, size), size))[..., 0] > 0.5).save(path)
    console.print(f"Masks of the training photos, for MRM: masks={out.path}")
