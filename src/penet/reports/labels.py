"""What a person reads about a labelling: the report, worst object first, and a table of the objects."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.boxes import areas
from penet.core.files import write_json, write_text
from penet.core.labelled import LabelledImage, LabelSet
from penet.formats import coco
from penet.formats.tables import table
from penet.reports import pages, scatter
from penet.reports.maps import site_map
from penet.reports.pictures import Cut, cut_out
from penet.survey.labelling import quality
from penet.survey.labelling.pipeline import Labelling, Outcome
from penet.survey.labelling.settings import Survey

MOST_CARDS = 400  # the table lists every object
MOST_PHOTOS = 6
CROPS = 3  # photos of a weak object; a good one gets at least one, and more from those that are decoded anyway


@dataclass(frozen=True)
class Card:
    outcome: Outcome
    sketch: str | None  # its points, as a data URI
    crops: list[pages.Picture]


def write_results(labelling: Labelling, survey: Survey, folder: Path, home: Path) -> None:
    """annotations.json, objects.csv and report.html, for a `folder` that will end up as `home`."""
    write_json(folder / "annotations.json", coco.to_file(labelling.labels, survey.images, home))
    rows = [_row(outcome, labelling) for outcome in labelling.outcomes]
    write_text(folder / "objects.csv", table(rows, rows[0]))
    write_text(folder / "report.html", labels_report(labelling, survey.method))


def _row(outcome: Outcome, labelling: Labelling) -> dict[str, Any]:
    x, y = outcome.mark.shape.centroid.coords[0] / labelling.frame.scales[:2]
    found = outcome.quality
    return {
        "id": outcome.mark.id,
        "class": outcome.mark.name,
        "x": round(x, 3),
        "y": round(y, 3),
        "split": labelling.labels.splits.get(outcome.mark.id),
        "labels": outcome.labels,
        "points": len(outcome.finding.offsets),
        "height": found and round(found.height, 2),
        "length": found and round(found.length, 2),
        "edited": int(bool(outcome.edit)),
        "quality": found and found.score,
        "reasons": found and "; ".join(found.reasons),
        "dropped": outcome.problem,
    }


def labels_report(labelling: Labelling, method: str) -> str:
    labels = labelling.labels
    outcomes = sorted(labelling.outcomes, key=lambda o: o.quality.score if o.quality and o.labels else -1)
    needs = {o.mark.id: 1 if o.quality and o.quality.score >= quality.CHECK else CROPS for o in outcomes[:MOST_CARDS]}
    shown = _photos_for(needs, labels)
    decoded = sorted({image.id: image for views in shown.values() for image, _ in views}.items())
    whole = [Cut(image, None, pages.PICTURE_SIDE) for _, image in pages.spread(decoded, MOST_PHOTOS)]
    crops = {
        id_: [Cut.around(image, image.regions.xyxy[index]) for image, index in views] for id_, views in shown.items()
    }
    uris = cut_out([*whole, *(cut for cuts in crops.values() for cut in cuts)])

    def picture(cut: Cut, only: int | str | None = None) -> pages.Picture:
        return pages.Picture(cut.image.name, cut.view, uris[cut], _shapes(cut.image, labels, only))

    cards = [
        Card(outcome, scatter.sketch(outcome.finding), [picture(c, outcome.mark.id) for c in crops[outcome.mark.id]])
        for outcome in outcomes[:MOST_CARDS]
    ]
    marks = [outcome.mark.shape.centroid.coords[0] for outcome in outcomes]
    return pages.render(
        "labels.html",
        summary=labelling.summary().splitlines(),
        method=method,
        check=quality.CHECK,
        outcomes=outcomes,
        splits=labels.splits,
        cards=cards,
        map=site_map(labelling.cameras, np.array([*labels.places.values()]), np.array(marks)),
        pictures=[picture(cut) for cut in whole],
    )


def _photos_for(needs: dict[int | str, int], labels: LabelSet) -> dict[int | str, list[tuple[LabelledImage, int]]]:
    """Good views of each object, and its place among their boxes. Decoding is dear, so photos are shared."""
    good = defaultdict(list)
    for image in labels.images:
        for index, id_ in enumerate(image.objects):
            merit = min(image.shares[index]) > 0.9, index < len(image.boxes)
            good[id_].append((merit, image, index))
    options = {}
    for id_ in needs:
        best = sorted(good[id_], key=lambda option: option[0], reverse=True)
        least = best[:CROPS][-1][0] if best else None
        options[id_] = {image.id: (image, index) for merit, image, index in best if least and merit >= least}
    wanted_in = defaultdict(list)
    for id_, views in options.items():
        for photo in views:
            wanted_in[photo].append(id_)
    needs, chosen = dict(needs), set()
    for id_ in sorted(needs, key=str):
        while needs[id_] > 0 and (left := [photo for photo in options[id_] if photo not in chosen]):
            chosen.add(photo := max(left, key=lambda photo: sum(needs[other] > 0 for other in wanted_in[photo])))
            for other in wanted_in[photo]:
                needs[other] -= 1
    return {id_: [view for photo, view in options[id_].items() if photo in chosen][:CROPS] for id_ in needs}


def _shapes(image: LabelledImage, labels: LabelSet, only: int | str | None) -> list[pages.Shape]:
    regions, drawn = image.regions, []
    for index in np.argsort(-areas(regions.xyxy)).tolist():
        if only in (None, image.objects[index]):
            text = f"{labels.taxonomy.names[regions.labels[index]]} {image.objects[index]}"
            detail = "{:.0%} in frame, {:.0%} visible".format(*image.shares[index])
            style = "true" if index < len(image.boxes) else "ignored"
            drawn += pages.shapes(regions[index : index + 1], style, [text if only is None else detail])
    return drawn
