"""Which detections are sure enough to be shown, counted and put on a map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.boxes import Boxes
from penet.detection.fusion import one_class_each


def least_scores(names: Sequence[str], thresholds: Mapping[str, float], default: float) -> Floats:
    """A threshold for each label, from those by class name in any letter case. `default` serves the other classes."""
    folded = {name.casefold(): score for name, score in thresholds.items()}
    return np.array([thresholds.get(name, folded.get(name.casefold(), default)) for name in names], float)


def is_sure(boxes: Boxes, least: Floats) -> Mask:
    """Those of one photo's boxes that reach their class's score. An object with several classes keeps its likeliest."""
    numbered = replace(boxes, labels=np.arange(len(boxes)))
    sure = np.zeros(len(boxes), bool)
    sure[one_class_each(numbered[boxes.confidence >= least[boxes.labels]]).labels] = True
    return sure
