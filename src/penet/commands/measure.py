"""`penet measure`: one point of the trade-off between accuracy and time."""

import time
from typing import Any

from penet.core.files import write_json
from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import UserPath
from penet.core.terminal import console, track
from penet.datasets.kinds import AnySource
from penet.datasets.source import Split
from penet.inference.settings import DetectorSettings
from penet.training.settings import LoggerSettings


class Settings(DetectorSettings):
    data: AnySource
    logger: LoggerSettings
    split: Split
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.evaluation import coco
    from penet.evaluation.figures import figures
    from penet.training import tracking

    metrics = measure(settings) | {"provenance": provenance("measure", settings)}
    write_json(out.create() / "metrics.json", metrics, indent=2)
    write_provenance(out.path, metrics["provenance"])
    with tracking.logging_to(settings.logger, out.path, settings.model_dump(mode="json")) as logger:
        logger.log_metrics(figures(metrics))
    console.print(f"{coco.headline(metrics)}, {metrics['milliseconds']:.1f} ms an image")


def measure(settings: Settings) -> dict[str, Any]:
    """The time is from file to boxes, with the detector loaded."""
    from penet.evaluation import coco
    from penet.evaluation.predictions import in_pixels_of
    from penet.inference.detector import Detector

    detector = Detector.from_settings(settings, many=True)
    truth = settings.data.following(detector.fpen.spec.held_out).load_for_training(settings.split)
    relabel = detector.taxonomy.translation(truth.taxonomy, str(settings.fpen))
    start = time.perf_counter()
    found = list(track(detector.map(image.path for image in truth.images), "Detecting", len(truth.images)))
    milliseconds = round(1000 * (time.perf_counter() - start) / max(len(found), 1), 2)
    detections = {i.id: in_pixels_of(i, relabel(boxes)) for i, boxes in zip(truth.images, found, strict=True)}
    return coco.score(truth, detections) | {"milliseconds": milliseconds}
