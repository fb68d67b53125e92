"""What a run leaves for later steps once its training is over: int8 ranges in best.ckpt, or road masks."""

from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from penet.core.files import below, write_json
from penet.core.images import limited, read_upright, resize
from penet.core.output import OutputFolder
from penet.core.terminal import console, track
from penet.data_modules import DetectionDataModule, RoadDataModule
from penet.datasets import masks
from penet.detection.scale import LEAST_PHOTO
from penet.inference.calibration import calibrate
from penet.models import checkpoint
from penet.models.hardware import best_device

LEAST_STEPS = 100  # a shorter run is only a trial
CALIBRATION_PIXELS = 2**21


def finish(out: OutputFolder, data: DetectionDataModule, best: dict[str, Any]) -> None:
    """Each step may be repeated, so a run that was stopped here can be completed later."""
    write_json(out.path / "metrics.json", best, indent=2)
    if isinstance(data, RoadDataModule):
        return _write_masks(out, data)
    if data.network == "cpen" and best.get("threshold") == 0:
        console.print("These chips miss too many objects, so prediction will look everywhere. Train CPEN for longer.")
    if checkpoint.read(out.path / "last.ckpt")["global_step"] >= LEAST_STEPS:
        crops = islice(data.crops((data.seed,)).stream(), max(4, CALIBRATION_PIXELS // data.spec.scale.crop**2))
        batch = np.stack([crop[0] for crop in crops])
        calibrate(out.path / "best.ckpt", data.network, batch, data.val_set, data.train_set)


def mark_finished(out: OutputFolder) -> None:
    content = checkpoint.read(out.path / "last.ckpt")
    content["penet"]["finished"] = True
    checkpoint.write(out.path / "last.ckpt", content)


def is_finished(out: OutputFolder, last: dict[str, Any]) -> bool:
    return "finished" in last["penet"] and all((out.path / name).exists() for name in ("metrics.json", *out.written()))


def _write_masks(out: OutputFolder, data: RoadDataModule) -> None:
    network = checkpoint.load_network(out.path / "best.ckpt", "road")[0].to(best_device())
    with out.updating() as scratch:
        for image in track(data.detection.train_set.images, "Writing masks"):
            size = limited(image.size, LEAST_PHOTO)
            path = below(scratch / masks.FOLDER, image.name, ".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(network.heat_maps(resize(read_upright(image.path, size), size))[..., 0] > 0.5).save(path)
    console.print(f"Masks of the training photos, for MRM: masks={out.path}")
