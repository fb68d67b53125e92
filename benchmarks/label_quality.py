"""Mean IoU of `penet labels` against true boxes, for both methods.

    python benchmarks/label_quality.py SURVEY [SURVEY ...]

A survey folder holds params/, cloud.laz, objects.geojson, images/ and truth.json. The truth is either the COCO file
that `penet simulate` writes, or a list of {image, id, class, xyxy, in_frame}. The mean is over true boxes that are not
cut by the frame; a missing label scores 0.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from penet import config
from penet.commands.labels import Settings
from penet.core.boxes import iou
from penet.formats import coco
from penet.survey.labelling import label_survey


def true_boxes(path):
    """(photo, object id, class, xyxy) for each box that counts."""
    content = json.loads(path.read_text())
    if isinstance(content, list):
        return [(r["image"], r["id"], r["class"], np.array(r["xyxy"])) for r in content if r["in_frame"] >= 0.9]
    truth = coco.read(path)
    return [
        (image.name, id_, truth.taxonomy.names[label], xyxy)
        for image in truth.images
        for id_, label, xyxy in zip(image.objects, image.boxes.labels, image.boxes.xyxy, strict=False)
        if (xyxy[:2] > 0).all() and (xyxy[2:] < np.subtract(image.size, 0.1)).all()
    ]


def measure(folder, method):
    files = {"cameras": "params", "cloud": "cloud.laz", "objects": "objects.geojson", "images": "images"}
    settings = config.load(Settings, "labels", method=method, **{key: folder / name for key, name in files.items()})
    start = time.perf_counter()
    labels = label_survey(settings).labels
    seconds = time.perf_counter() - start
    made = {
        (image.name, id_): xyxy
        for image in labels.images
        for id_, xyxy in zip(image.objects, image.regions.xyxy, strict=True)
    }
    scores = defaultdict(list)
    for photo, id_, name, xyxy in true_boxes(folder / "truth.json"):
        scores[name].append(iou(xyxy, made.get((photo, id_), np.zeros(4))))
    figures = ", ".join(
        f"{name} {np.mean(values):.3f} ({len(values)} boxes)" for name, values in sorted(scores.items())
    )
    print(f"{folder.name} method={method}: {figures}; {seconds:.1f} s")


if __name__ == "__main__":
    for survey in sys.argv[1:]:
        for method in ("paper", "auto"):
            measure(Path(survey), method)
