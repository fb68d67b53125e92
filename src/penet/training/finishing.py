"""What a run leaves once its training is over: its report, and int8 ranges or road masks."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel

from penet.core.files import below, write_json, write_text
from penet.core.images import limited, read_upright, resize
from penet.core.output import OutputFolder
from penet.core.provenance import Provenance, provenance, write_provenance
from penet.core.terminal import console, track
from penet.data_modules import DetectionDataModule, RoadDataModule
from penet.datasets import masks
from penet.detection.scale import LEAST_PHOTO
from penet.inference.calibration import calibrate
from penet.models import checkpoint
from penet.models.hardware import best_device
from penet.reports.training import training_report
from penet.training.history import Row, rows_in
from penet.training.progress import headline
from penet.training.samples import sample_crops, sample_predictions

LEAST_STEPS = 100  # a shorter run is only a trial
CALIBRATION_PIXELS = 2**21


def finish(out: OutputFolder, data: DetectionDataModule, best: dict[str, Any], settings: BaseModel) -> None:
    """Each step may be repeated, so a run that was stopped here can be completed later."""
    write_json(out.path / "metrics.json", best, indent=2)
    if data.network == "cpen" and best.get("threshold") == 0:
        console.print("These chips miss too many objects, so prediction will look everywhere. Train CPEN for longer.")
    last = checkpoint.read(out.path / "last.ckpt")
    if last["global_step"] >= LEAST_STEPS and data.network != "road":
        crops = islice(data.crops((data.seed,)).stream(), max(4, CALIBRATION_PIXELS // data.spec.scale.crop**2))
        batch = np.stack([crop[0] for crop in crops])
        calibrate(out.path / "best.ckpt", data.network, batch, data.val_set, data.train_set)
    record = provenance(f"train {data.network}", settings)
    with out.updating() as scratch:
        write_provenance(scratch, record)
        write_text(scratch / "report.html", _report(out.path, data, best, rows_in(last), record))
        if isinstance(data, RoadDataModule):
            _write_masks(out, data, scratch)


def _report(folder: Path, data: DetectionDataModule, best: dict[str, Any], rows: list[Row], record: Provenance) -> str:
    spec = data.spec
    summary = (
        f"best.ckpt is from step {best['step']}: {headline(data.network, best)}.\n"
        f"The backbone is {spec.backbone}. It learnt from crops of {spec.scale.crop} px at zoom {spec.zoom:.2f}."
    )
    splits = {"train": data.train_set, "val": data.val_set}
    strips = {"crops": sample_crops(data), "predictions": sample_predictions(folder / "best.ckpt", data)}
    return training_report(f"Training {data.network.upper()}", summary, rows, best, splits, strips, record)


def mark_finished(out: OutputFolder) -> None:
    content = checkpoint.read(out.path / "last.ckpt")
    content["penet"]["finished"] = True
    checkpoint.write(out.path / "last.ckpt", content)


def is_finished(out: OutputFolder, last: dict[str, Any]) -> bool:
    return "finished" in last["penet"] and all((out.path / name).exists() for name in ("metrics.json", *out.written()))


def _write_masks(out: OutputFolder, data: RoadDataModule, scratch: Path) -> None:
    network = checkpoint.load_network(out.path / "best.ckpt", "road")[0].to(best_device())
    for image in track(data.detection.train_set.images, "Writing masks"):
        size = limited(image.size, LEAST_PHOTO)
        path = below(scratch / masks.FOLDER, image.name, ".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(network.heat_maps(resize(read_upright(image.path, size), size))[..., 0] > 0.5).save(path)
    console.print(f"Masks of the training photos, for MRM: masks={out.path}")
