"""`penet evaluate`."""

from pathlib import Path
from typing import Literal

from penet.core.errors import UserError
from penet.core.files import OutputFolder, write_json, write_text
from penet.core.settings import Frozen, UserPath
from penet.core.terminal import console
from penet.datasets.kinds import AnySource
from penet.datasets.source import Split


class Settings(Frozen):
    data: AnySource
    predictions: UserPath
    split: Split
    protocol: Literal["coco"]
    note: str | None
    out: UserPath | None


def run(settings: Settings) -> Path:
    from penet.evaluation import coco
    from penet.evaluation.predictions import read_predictions
    from penet.reports.evaluation import evaluation_report

    out = OutputFolder.claim(settings.out, "evaluate")
    known, truth = settings.data.load_with_siblings(settings.split)
    detections = read_predictions(settings.predictions, known)
    unseen = sum(image.id not in detections for image in truth.images)
    if detections and unseen == len(truth.images):
        raise UserError(
            f"{settings.predictions} has no results for split={settings.split}. Choose their split, or all."
        )
    metrics = coco.score(truth, detections) | {"split": settings.split}
    report = evaluation_report(metrics, truth, detections, settings.note)
    folder = out.create()
    write_json(folder / "metrics.json", metrics, indent=2)
    write_text(folder / "report.html", report)
    if len(truth.images) < len(known.images):
        console.print(
            f"split={settings.split} is {len(truth.images)} of {len(known.images)} images; split=all scores all."
        )
    if unseen:
        console.print(f"{unseen} of the {len(truth.images)} images have no results. Their objects count as missed.")
    console.print(f"{coco.headline(metrics)}\nReport: {folder / 'report.html'}")
    return folder
