"""Scoring 548 images with 500 detections each, against pycocotools. The val images are repeated to that number.

python benchmarks/scoring_speed.py VISDRONE_ROOT
"""

import contextlib
import io
import itertools
import sys
import time
from dataclasses import replace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from penet.core.boxes import Boxes, sides
from penet.datasets.visdrone import VisDrone
from penet.evaluation import coco, visdrone
from penet.formats.coco import to_dict


def detections(image, rng):
    """Its own boxes, shaken, and a third of them with another class."""
    boxes = image.boxes[rng.integers(len(image.boxes), size=500)]
    xyxy = boxes.xyxy + np.tile(rng.normal(0, 0.25, (500, 2)) * sides(boxes.xyxy), 2)
    labels = np.where(rng.random(500) < 0.33, rng.integers(10, size=500), boxes.labels.clip(max=9))
    return Boxes(xyxy, labels, rng.random(500)).best_first()


def reference(truth, found):
    labels = COCO()
    labels.dataset = to_dict(truth, 12)
    results = to_dict(
        replace(truth, images=tuple(replace(i, boxes=found[i.id], ignored=Boxes.empty()) for i in truth.images)), 12
    )
    start = time.perf_counter()
    labels.createIndex()
    evaluation = COCOeval(labels, labels.loadRes(results["annotations"]), "bbox")
    evaluation.params.maxDets = [500]
    evaluation.evaluate()
    evaluation.accumulate()
    return time.perf_counter() - start, 100 * evaluation.eval["precision"][..., 0, 0].mean()


if __name__ == "__main__":
    val, rng = VisDrone(root=sys.argv[1]).load("val"), np.random.default_rng(0)
    truth = replace(val, images=tuple(replace(i, id=n) for n, i in zip(range(1, 549), itertools.cycle(val.images))))
    found = {image.id: detections(image, rng) for image in truth.images}
    with contextlib.redirect_stdout(io.StringIO()):
        theirs, ap = reference(truth, found)
    print(f"pycocotools {theirs:.2f} s, AP {ap:.4f}")
    for protocol in (coco, visdrone):
        start = time.perf_counter()
        metrics = protocol.score(truth, found)
        seconds = time.perf_counter() - start
        print(f"{metrics['protocol']} {seconds:.2f} s, AP {metrics['AP']:.4f}, {theirs / seconds:.1f} times as fast")
