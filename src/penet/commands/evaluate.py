"""`penet evaluate`."""

import importlib
from dataclasses import replace
from typing import Literal

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.files import write_json, write_text
from penet.core.labelled import LabelSet
from penet.core.output import OutputFolder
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


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.evaluation import coco
    from penet.evaluation.analysis import Analysis
    from penet.formats.submissions import write_submission
    from penet.reports.evaluation import evaluation_report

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


def _load(settings: Settings) -> tuple[Split, LabelSet, dict[int, Boxes]]:
    """With no `split`, val; or test, if the results fit only that, or were made from its very files."""
    from penet.evaluation.predictions import Predictions

    predictions = Predictions(settings.predictions, settings.data.has_ids)
    errors = list[UserError]()
    chosen = None
    is_here = getattr(settings.data, "root", "") is not None  # no split is downloaded on a guess
    splits: list[Split] = [settings.split] if settings.split else ["val", "test"] if is_here else ["val"]
    for split in splits:
        try:
            known, truth = settings.data.following(predictions.held_out).load_with_siblings(split)
            detections = predictions.matched(known)
            if detections and not any(image.id in detections for image in truth.images):
                raise UserError(f"{settings.predictions} has no results for split={split}. Choose their split, or all.")
        except UserError as error:
            errors.append(error)
            continue
        if not predictions.are_of_other_files(truth):
            chosen = split, known, truth, detections
            break
        chosen = chosen or (split, known, truth, detections)
    if not chosen:
        raise errors[0]
    split, known, truth, detections = chosen
    if not any(len(image.boxes) for image in truth.images):
        raise UserError("The split has no labelled objects to score against. Choose another split.")
    if len(truth.images) < len(known.images):
        console.print(f"split={split} is {len(truth.images)} of {len(known.images)} images; split=all scores all.")
    return split, truth, detections
