"""`penet evaluate`."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.files import OutputFolder, write_json, write_text
from penet.core.labelled import LabelSet
from penet.core.settings import Frozen, UserPath
from penet.core.terminal import console
from penet.datasets.kinds import AnySource
from penet.datasets.source import Split


class Settings(Frozen):
    data: AnySource
    predictions: UserPath
    split: Split | None
    protocol: Literal["coco", "visdrone", "uavdt"]
    note: str | None
    out: UserPath | None


def run(settings: Settings) -> Path:
    from penet.evaluation import coco
    from penet.evaluation.analysis import Analysis
    from penet.formats.submissions import write_submission
    from penet.reports.evaluation import evaluation_report

    out = OutputFolder.claim(settings.out, "evaluate")
    split, truth, detections = _load(settings)
    protocol = importlib.import_module(f"penet.evaluation.{settings.protocol}")
    analysis = Analysis(truth, detections, protocol)
    analysis.refuse_shifted_ids(settings.predictions)
    thresholds = {analysis.names[label]: round(c.threshold, 4) for label, c in analysis.curves.items() if c.recall}
    metrics = protocol.score(truth, detections) | {"split": split, "thresholds": thresholds}
    by_size = metrics if settings.protocol == "coco" else {}
    if settings.protocol == "visdrone":
        by_size = coco.score(truth, detections)
    with out.updating() as scratch:
        write_json(scratch / "metrics.json", metrics, indent=2)
        write_text(scratch / "report.html", evaluation_report(metrics, by_size, analysis, settings.note))
        if settings.protocol == settings.data.name != "coco":
            found = tuple(replace(image, boxes=detections.get(image.id, Boxes.empty())) for image in truth.images)
            write_submission(settings.protocol, replace(truth, images=found), scratch / "submission")
    if unseen := sum(image.id not in detections for image in truth.images):
        console.print(f"{unseen} of the {len(truth.images)} images have no results. Their objects count as missed.")
    console.print(f"{coco.headline(metrics)}\nReport: {out.path / 'report.html'}")
    return out.path


def _load(settings: Settings) -> tuple[Split, LabelSet, dict[int, Boxes]]:
    from penet.evaluation.predictions import read_predictions

    split: Split = settings.split or "val"
    known, truth = settings.data.load_with_siblings(split)
    detections = read_predictions(settings.predictions, known)
    if not settings.split and {image.split for image in known.images if image.id in detections} == {"test"}:
        split, truth = "test", settings.data.load("test")
    if detections and not any(image.id in detections for image in truth.images):
        raise UserError(f"{settings.predictions} has no results for split={split}. Choose their split, or all.")
    if not any(len(image.boxes) for image in truth.images):
        raise UserError("The split has no labelled objects to score against. Choose another split.")
    if len(truth.images) < len(known.images):
        console.print(f"split={split} is {len(truth.images)} of {len(known.images)} images; split=all scores all.")
    return split, truth, detections
