"""What a person reads about a labelling: the report, worst object first, and a table of the objects."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.files import write_json, write_text
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.provenance import Provenance
from penet.formats import coco
from penet.formats.tables import table
from penet.reports import scatter
from penet.reports.maps import MapObject, MapPage
from penet.reports.pictures import Cut, Picture, cut_out, most_pictures, shapes
from penet.reports.topview import survey_backdrops
from penet.survey.labelling import quality
from penet.survey.labelling.pipeline import Labelling, Outcome
from penet.survey.labelling.settings import Survey

MOST_DETAILED = 300  # the worst objects, which get a drawing of their points
CROPS = 3  # photos of a weak object; a good one gets at least one, and more from those that are decoded anyway
_STATUSES = {"flat": "laid flat", "raised": "raised"}


def write_results(
    labelling: Labelling,
    survey: Survey,
    folder: Path,
    home: Path,
    orthophoto: Path | None = None,
    made_by: Provenance | None = None,
) -> None:
    """annotations.json, objects.csv and report.html, for a `folder` that will end up as `home`."""
    write_json(folder / "annotations.json", coco.to_file(labelling.labels, labelling.images, home))
    rows = [_row(outcome, labelling) for outcome in labelling.outcomes]
    write_text(folder / "objects.csv", table(rows, rows[0]))
    write_text(folder / "report.html", labels_report(labelling, survey.method, orthophoto, made_by))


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
        "made": outcome.made,
    }


def labels_report(labelling: Labelling, method: str, orthophoto: Path | None, made_by: Provenance | None) -> str:
    labels = labelling.labels
    outcomes = sorted(labelling.outcomes, key=lambda o: o.quality.score if o.quality and o.labels else -1)
    photos = {camera: image.path for camera, image in zip(labelling.cameras, labels.images, strict=True)}
    page = MapPage(
        "Labels",
        f"{labelling.summary()}\nMade from the point cloud with method={method}.",
        labelling.frame.name if labelling.frame.crs else None,
        [_object(outcome, labelling) for outcome in outcomes],
        survey_backdrops(photos, labelling.frame, labelling.space, np.zeros((0, 3)), orthophoto),
        made_by,
        labelling.cameras,
        sketches=[scatter.sketch(outcome.finding) for outcome in outcomes[:MOST_DETAILED]],
    )
    crops = _crops(outcomes[: most_pictures(page.room) - (CROPS - 1) * MOST_DETAILED], labels, page.room)
    return page.render({one: crops.get(one.id, []) for one in page.objects})


def _is_weak(outcome: Outcome) -> bool:
    return not outcome.quality or outcome.quality.score < quality.CHECK


def _object(outcome: Outcome, labelling: Labelling) -> MapObject:
    row = _row(outcome, labelling)
    remarks = "; ".join(filter(None, (row["dropped"], row["reasons"])))
    shown = ("quality", "labels", "made", "split", "height", "length", "points", "x", "y")
    status = "worth a look" if _is_weak(outcome) else _STATUSES.get(outcome.made, "labelled")
    facts = {"remarks": remarks} | {key: row[key] for key in shown}
    mark = outcome.mark
    return MapObject(mark.id, mark.name, mark.shape, status if outcome.labels else "no labels", facts)


def _crops(outcomes: list[Outcome], labels: LabelSet, room: int) -> dict[int | str, list[Picture]]:
    needs = {o.mark.id: CROPS if rank < MOST_DETAILED and _is_weak(o) else 1 for rank, o in enumerate(outcomes)}
    views = {
        id_: own if rank < MOST_DETAILED else own[:1]
        for rank, (id_, own) in enumerate(_photos_for(needs, labels).items())
    }
    cuts = {view: Cut.around(view[0], view[0].regions.xyxy[view[1]]) for own in views.values() for view in own}
    uris = cut_out(list(cuts.values()), room)

    def crop(image: LabelledImage, index: int) -> Picture:
        cut = cuts[image, index]
        text = "{:.0%} in frame, {:.0%} visible".format(*image.shares[index])
        style = "true" if index < len(image.boxes) else "ignored"
        return Picture(image.name, cut.view, uris[cut], shapes(image.regions[index : index + 1], style, [text]))

    return {id_: [crop(*view) for view in own if cuts[view] in uris] for id_, own in views.items()}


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
