"""Mean IoU of `penet labels` against true boxes, for both methods, and how well the quality score tells bad objects.

    python benchmarks/label_quality.py SURVEY [SURVEY ...] [--methods auto]

A survey folder holds params/, cloud.laz, objects.geojson, images/ and truth.json. The truth is either the COCO file
that `penet simulate` writes, or a list of {image, id, class, xyxy, in_frame}. The mean is over true boxes whose object
is at least 90% in frame; a missing label scores 0.

An object is flagged if the report asks for a look at it, or if it has no labels.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.core.settings import defaults
from penet.formats import coco
from penet.survey.labelling.comparison import match
from penet.survey.labelling.pipeline import label_survey
from penet.survey.labelling.quality import CHECK
from penet.survey.labelling.settings import Survey
from penet.survey.labelling.views import View, label_photo

BAD = 0.6  # an object's mean IoU
GOOD = 0.8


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


def measure(folder, method):
    """Prints each class's mean, and returns each object's, with whether it is flagged."""
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    settings = Survey(**defaults("survey") | {"method": method} | {key: folder / name for key, name in files.items()})
    labelling = label_survey(settings)
    matches = match(read_truth(folder / "truth.json", labelling.labels), labelling.labels)
    for name in labelling.labels.taxonomy.names:
        own = [one.iou for one in matches if one.name == name]
        print(f"{folder.name} {name} method={method}: IoU {np.mean(own):.3f} on {len(own)} boxes")
    by_object = defaultdict(list)
    for one in matches:
        by_object[one.object_id].append(one.iou)
    flagged = {o.mark.id for o in labelling.outcomes if not o.labels or o.quality.score < CHECK}
    return [(np.mean(scores), id_ in flagged) for id_, scores in by_object.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("surveys", nargs="+", type=Path)
    parser.add_argument("--methods", nargs="+", default=["paper", "auto"])
    arguments = parser.parse_args()
    for method in arguments.methods:
        scores, flags = np.array([row for survey in arguments.surveys for row in measure(survey, method)]).T
        for title, which in ((f"under {BAD}", scores < BAD), (f"over {GOOD}", scores > GOOD)):
            print(f"method={method}: {flags[which].sum():.0f} of the {which.sum()} objects {title} are flagged")
