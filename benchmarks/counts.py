"""How far each common class's total is off on images that did not choose its threshold.

python benchmarks/counts.py PREDICTIONS KIND ROOT SPLIT

PREDICTIONS are results for a split that the network did not train on, as `penet evaluate` takes them. The split is
halved at random many times, with each flight or video on one side. One half chooses the thresholds, and the other is
counted. The baseline is one threshold for all classes: that with the best F1 on the same half.
"""

import sys
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from penet.core.terminal import print_table
from penet.datasets.kinds import kind
from penet.detection.thresholds import general_threshold, least_scores
from penet.evaluation import coco
from penet.evaluation.counts import CAUTION, Tally
from penet.evaluation.predictions import Predictions

HALVINGS = 40
COMMON = 0.05  # of all objects


def biases(truth, found, chooses):
    """By method and class, in percent."""
    first, second = (replace(truth, images=tuple(compress(truth.images, side))) for side in (chooses, ~chooses))
    general = general_threshold(coco.score(first, found)["threshold"])
    alike = np.full(len(truth.taxonomy), general)
    own = least_scores(truth.taxonomy.names, Tally(first, found).thresholds(alike, CAUTION), general)
    tally = Tally(second, found)
    return [100 * (tally.counted(least).sum(0) / tally.labelled.sum(0).clip(1) - 1) for least in (alike, own)]


if __name__ == "__main__":
    path, name, root, split = sys.argv[1:]
    predictions = Predictions(Path(path))
    known, truth = kind(name)(root=root).following(predictions.held_out).load_with_siblings(split)
    found = predictions.matched(known)
    groups = np.unique([image.group or image.name for image in truth.images], return_inverse=True)[1]
    rng = np.random.default_rng(0)
    sides = [(rng.permutation(groups.max() + 1) % 2 == 0)[groups] for _ in range(HALVINGS)]
    results = np.array([biases(truth, found, side) for side in sides])
    totals = Tally(truth, found).labelled.sum(0)
    rows = []
    for label in np.flatnonzero(totals >= COMMON * totals.sum()):
        rows.append({"class": truth.taxonomy.names[label], "labelled": totals[label]})
        for method, own in zip(("one threshold", "by class"), results[:, :, label].T, strict=True):
            rows[-1][method] = f"median {np.median(np.abs(own)):.1f}% off, {np.mean(np.abs(own) <= 10):.0%} within 10%"
    print_table(rows)
