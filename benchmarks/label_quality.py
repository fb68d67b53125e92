"""Mean IoU of `penet labels` against true boxes, for both methods.

    python benchmarks/label_quality.py SURVEY [SURVEY ...]

A survey folder holds params/, cloud.laz, objects.geojson, images/ and truth.json. The truth is either the COCO file
that `penet simulate` writes, or a list of {image, id, class, xyxy, in_frame}. The mean is over true boxes whose object
is at least 90% in frame; a missing label scores 0.

Two more figures tell a loose box from a loose truth: how much of penet's box lies inside the true one, and the IoU once
a disc of ground is added at each foot.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.core.boxes import bounds, share_inside
from penet.core.settings import defaults
from penet.formats import coco
from penet.survey.labelling.comparison import match
from penet.survey.labelling.pipeline import label_survey
from penet.survey.labelling.settings import Survey
from penet.survey.labelling.views import View, label_photo

DISC = 2.0  # metres in radius


def read_truth(path, labels):
    rows = json.loads(path.read_text())
    if not isinstance(rows, list):
        return coco.read(path)

    def views(photo):
        names, own = labels.taxonomy.names, [row for row in rows if row["image"] == photo]
        return [View(r["id"], names.index(r["class"]), np.array(r["xyxy"]), r["in_frame"], 1) for r in own]

    return replace(
        labels, images=[label_photo(i.id, i.name, path.parent, i.size, views(i.name)) for i in labels.images]
    )


def with_ground(one, labelling):
    if one.made is None:
        return one
    points = next(outcome for outcome in labelling.outcomes if outcome.mark.id == one.object_id).finding.points
    camera = next(camera for camera in labelling.cameras if camera.photo == one.image.name)
    foot, angles = points[points[:, 2] < points[:, 2].min() + 0.3].mean(0), np.linspace(0, 2 * np.pi, 32)
    rim = camera.project(foot + DISC * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))[0]
    return replace(one, made=bounds(np.vstack([one.made.reshape(2, 2), rim])))


def measure(folder, method):
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    settings = Survey(**defaults("survey") | {"method": method} | {key: folder / name for key, name in files.items()})
    labelling = label_survey(settings)
    matches = match(read_truth(folder / "truth.json", labelling.labels), labelling.labels)
    for name in labelling.labels.taxonomy.names:
        own = [one for one in matches if one.name == name]
        inside = np.mean([0 if one.made is None else share_inside(one.made, one.reference) for one in own])
        print(
            f"{folder.name} {name} method={method}: IoU {np.mean([one.iou for one in own]):.3f} on {len(own)} boxes; "
            f"{inside:.3f} inside; with ground {np.mean([with_ground(one, labelling).iou for one in own]):.3f}"
        )


if __name__ == "__main__":
    for survey in sys.argv[1:]:
        for method in ("paper", "auto"):
            measure(Path(survey), method)
