"""`penet evaluate`."""

import importlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from penet.core.arrays import Floats
from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.files import SCRATCH, write_json, write_text
from penet.core.labelled import LabelSet
from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import UserPath
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import console, print_table
from penet.datasets.division import fingerprints
from penet.datasets.kinds import AnySource
from penet.datasets.layer import LayerTruth
from penet.datasets.source import Split
from penet.detection.thresholds import SHOW_SCORE, ShowScore, least_scores, overridden
from penet.evaluation import coco
from penet.evaluation.counts import COLUMNS, Tally
from penet.evaluation.predictions import Predictions
from penet.formats.tables import to_csv

_ORIGINS = {
    "detector": "The counts are at the detector's thresholds.",
    "show_score": "The counts are at show_score.",
    "these images": "The results state no thresholds, so the counts are at those with the best F1 on these images.",
}


class Settings(LayerTruth):
    data: AnySource
    predictions: UserPath
    split: Split | None
    protocol: Literal["coco", "visdrone", "uavdt"]
    show_score: ShowScore
    note: str | None
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    predictions = Predictions(settings.predictions, settings.data.has_ids)
    if not settings.objects:
        if settings.orthophoto:
            raise UserError("orthophoto= needs objects=, the layer of marks to score its detections against.")
        return _evaluate(settings, predictions, *_load(settings, predictions), out)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=out.path) as pieces:
        _evaluate(settings, predictions, *settings.against(settings.predictions, settings.split, Path(pieces)), out)


def _evaluate(
    settings: Settings,
    predictions: Predictions,
    split: Split,
    truth: LabelSet,
    detections: dict[int, Boxes],
    out: OutputFolder,
) -> None:
    from penet.evaluation.analysis import Analysis
    from penet.formats.submissions import write_submission
    from penet.reports.evaluation import write_report

    protocol = importlib.import_module(f"penet.evaluation.{settings.protocol}")
    analysis = Analysis(truth, detections, protocol)
    analysis.refuse_shifted_ids(settings.predictions)
    best = {analysis.names[label]: round(c.threshold, 4) for label, c in analysis.curves.items() if c.recall}
    thresholds, origin = _thresholds(settings, predictions, truth.taxonomy, analysis.best_thresholds)
    least = least_scores(truth.taxonomy.names, thresholds, 1)
    tally = Tally(truth, detections, protocol.counted)
    counted = tally.counted(least)
    counts = {"thresholds_from": origin} | tally.score(counted, least)
    if settings.protocol == "uavdt":  # it knows one class
        counts["classes"] = {}
    unused = ["data"] if settings.objects else list(LayerTruth.model_fields)
    record = provenance("evaluate", settings, predictions.provenance, unused)
    metrics = protocol.score(truth, detections)
    metrics |= {"split": split, "thresholds": best, "counts": counts, "provenance": record}
    by_size = metrics if settings.protocol == "coco" else {}
    if settings.protocol == "visdrone":
        by_size = coco.score(truth, detections)
    with out.updating() as scratch:
        write_json(scratch / "metrics.json", metrics, indent=2)
        write_provenance(scratch, record)
        write_text(scratch / "counts.csv", to_csv(COLUMNS, tally.rows(counted)))
        write_report(scratch, metrics, by_size, analysis, settings.note, least)
        if settings.protocol == settings.data.name != "coco" and not settings.objects:
            found = tuple(replace(image, boxes=detections.get(image.id, Boxes.empty())) for image in truth.images)
            write_submission(settings.protocol, replace(truth, images=found), scratch / "submission")
    if unseen := sum(image.id not in detections for image in truth.images):
        console.print(f"{unseen} of the {len(truth.images)} images have no results. Their objects count as missed.")
    _print_counts(counts, out.path / "metrics.json")
    if origin == "detector" and set(fingerprints(truth.images)) <= set(predictions.held_out or ()):
        console.print("These images chose them in validation, so expect a larger bias on others.")
    console.print(f"{coco.headline(metrics)}\nReport: {out.path / 'report.html'}")


def _thresholds(
    settings: Settings, predictions: Predictions, taxonomy: Taxonomy, best: Floats
) -> tuple[dict[str, float], str]:
    """By class, with their origin. Other tools' results state none, so they get those with the `best` F1 here."""
    stated = predictions.detections
    if stated and stated.threshold is not None:
        origin = "detector"
        thresholds, _ = overridden(taxonomy, stated.thresholds, stated.threshold, settings.show_score)
    else:
        origin = "these images"
        by_name = dict(zip(taxonomy.names, best.tolist(), strict=True))
        thresholds, _ = overridden(taxonomy, by_name, SHOW_SCORE, settings.show_score)
    return thresholds, origin if settings.show_score is None else "show_score"


def _print_counts(counts: dict[str, Any], file: Path) -> None:
    classes = sorted(counts["classes"].items(), key=lambda item: -item[1]["labelled"])
    rows = [
        {
            "class": name,
            "labelled": own["labelled"],
            "counted": own["counted"],
            "bias": None if own["bias"] is None else f"{own['bias']:+.1f}%",
            "error an image": f"{own['error']:.2f}",
            "threshold": _score(own.get("threshold")),
            "unbiased at": _score(own.get("best_threshold")),
        }
        for name, own in [("(all)", counts), *classes]
    ]
    print_table(rows, file)
    console.print(_ORIGINS[counts["thresholds_from"]])


def _score(value: float | None) -> str | None:
    return None if value is None else f"{value:.3f}"


def _load(settings: Settings, predictions: Predictions) -> tuple[Split, LabelSet, dict[int, Boxes]]:
    """With no `split`, val; or test, if the results fit only that, or were made from its very files."""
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
