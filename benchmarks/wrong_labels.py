"""How many planted label faults `penet evaluate` lists, and how many labels it doubts where none were planted.

usage: wrong_labels.py KIND ROOT PREDICTIONS [SPLIT]
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.core.boxes import Boxes, iou, sides
from penet.datasets.kinds import kind
from penet.evaluation import coco
from penet.evaluation.analysis import Analysis
from penet.evaluation.doubts import label_doubts
from penet.evaluation.mistakes import Mistakes
from penet.evaluation.predictions import Predictions

FAULTS = ("no label", "wrong class", "box is off", "nothing there", "labelled twice")
SHARE = 0.02  # of the labels, for each fault


def spoilt(image, classes, rng):
    """The image with faults, and each fault with the box at which it should be listed."""
    rows, planted = [], []
    for xyxy, label in zip(image.boxes.xyxy, image.boxes.labels.tolist(), strict=True):
        fault = FAULTS[number] if (number := int(rng.random() / SHARE)) < len(FAULTS) else None
        elsewhere = np.tile(rng.uniform(0, np.maximum(1, image.size - sides(xyxy))) - xyxy[:2], 2) + xyxy
        rows += {
            None: [(xyxy, label)],
            "no label": [],
            "wrong class": [(xyxy, rng.choice([other for other in classes if other != label] or [label]))],
            "box is off": [(xyxy + np.tile(sides(xyxy) * (0.5, 0), 2), label)],
            "nothing there": [(xyxy, label), (elsewhere, label)],
            "labelled twice": [(xyxy, label)] * 2,
        }[fault]
        planted += [(fault, elsewhere if fault == "nothing there" else xyxy)] * bool(fault)
    boxes = Boxes(np.reshape([xyxy for xyxy, _ in rows], (-1, 4)), np.array([label for _, label in rows], int))
    return replace(image, boxes=boxes), planted


def doubts(truth, detections):
    mistakes = Mistakes.of(Analysis(truth, detections, coco))
    xyxy = mistakes.xyxy
    return [(mistakes.images[index], xyxy[index], doubt) for index, doubt in label_doubts(mistakes).items()]


def main(name, root, results, split="val"):
    source = kind(name)(root=root)
    predictions = Predictions(Path(results), source.has_ids)
    known, truth = source.following(predictions.held_out).load_with_siblings(split)
    detections = predictions.matched(known)
    classes = np.unique(np.concatenate([image.boxes.labels for image in truth.images])).tolist()
    rng = np.random.default_rng(0)
    images, planted = zip(*(spoilt(image, classes, rng) for image in truth.images), strict=True)
    listed = doubts(replace(truth, images=images), detections)
    made = Counter(fault for own in planted for fault, _ in own)
    found = Counter(
        doubt for image, xyxy, doubt in listed if any(doubt == f and iou(xyxy, box) >= 0.5 for f, box in planted[image])
    )
    totals = Counter(doubt for *_, doubt in listed)
    clean = Counter(doubt for *_, doubt in doubts(truth, detections))
    print(f"{sum(len(image.boxes) for image in truth.images)} labels")
    print(f"{'fault':16}planted  listed  of those, planted  listed with none planted")
    for fault in FAULTS:
        print(f"{fault:16}{made[fault]:7}{totals[fault]:8}{found[fault]:19}{clean[fault]:26}")
    print(f"{'all':16}{made.total():7}{totals.total():8}{found.total():19}{clean.total():26}")


if __name__ == "__main__":
    main(*sys.argv[1:])
