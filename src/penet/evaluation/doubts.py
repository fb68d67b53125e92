"""Likely wrong labels: the mistakes of a kind that this detector seldom makes on such objects."""

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import areas
from penet.evaluation.analysis import Analysis
from penet.evaluation.mistakes import Kind, Mistakes, close_pairs, overlapping, pick

SAME = 0.85  # the IoU from which two labels are one
LEAST_PEERS = 10  # objects from which to judge what the detector can do
SURE = 0.4  # a sure detection scores higher than this share of its class's correct ones
RELIABLE = 0.7  # and of those that score so high, this share is correct
HABIT = 0.25  # a detector that takes more of one class for another cannot tell them apart
WELL_BOXED = 0.8  # the share of an object's peers that a detection fits, if a poor fit is to be the label's fault
NOTICED = 0.95  # and that a detection touches, if there being none is


def label_doubts(mistakes: Mistakes) -> dict[int, str]:
    """What seems wrong with the label, by the index of the mistake. Peers are the labels of one class and size."""
    analysis = mistakes.analysis
    kinds = mistakes.kinds
    is_sure = mistakes.scores >= pick(_sure_scores(analysis)[analysis.found_labels], mistakes.found, np.inf)
    is_fitted = np.isin(np.arange(len(analysis.pooled.true)), analysis.pooled.pairs[:, 1])
    is_noticed = _noticed(analysis, is_fitted)
    is_easy = pick(_among_peers(analysis, is_fitted), mistakes.true, 0) >= WELL_BOXED
    is_absent = pick(_among_peers(analysis, is_noticed) * ~is_noticed, mistakes.true, 0) >= NOTICED
    is_missed = kinds == Kind.MISSED
    doubts = {
        "no label": (kinds == Kind.FALSE_ALARM) & is_sure,
        "wrong class": (kinds == Kind.WRONG_CLASS) & is_sure & ~_is_habit(mistakes),
        "box is off": (kinds == Kind.POOR_BOX) & is_sure & is_easy,
        "nothing there": is_missed & is_absent,
        "labelled twice": is_missed & np.isin(mistakes.true, _repeated(analysis, mistakes.true[is_missed])),
    }
    return {index: doubt for doubt, which in doubts.items() for index in np.flatnonzero(which).tolist()}


def _sure_scores(analysis: Analysis) -> Floats:
    """By class, the score from which a detection outweighs a label."""
    scores = np.full(len(analysis.names), np.inf)
    confidence = analysis.pooled.found.confidence
    for label in analysis.curves:
        own = np.flatnonzero((analysis.found_labels == label) & ~analysis.excused)
        hits = analysis.hits[own]
        if hits.sum() >= LEAST_PEERS:
            score = np.quantile(confidence[own[hits]], SURE)
            scores[label] = score if hits[confidence[own] >= score].mean() >= RELIABLE else np.inf
    return scores


def _is_habit(mistakes: Mistakes) -> Mask:
    matrix = mistakes.confusion()[:-1, :-1]
    true = mistakes.labels
    found = pick(mistakes.analysis.found_labels, mistakes.found, 0)
    return np.asarray(matrix[true, found] > HABIT * matrix.sum(1)[true])


def _noticed(analysis: Analysis, is_fitted: Mask) -> Mask:
    """The labels that a detection touches, of any class and at any score."""
    pooled = analysis.pooled
    rivals = np.flatnonzero(np.isin(pooled.found_image, pooled.true_image[~is_fitted]))
    is_noticed = is_fitted.copy()
    is_noticed[overlapping(analysis, rivals, np.flatnonzero(~is_fitted))[1]] = True
    return is_noticed


def _among_peers(analysis: Analysis, holds: Mask) -> Floats:
    """For each label, the share of its peers for which something holds. 0 if they are too few to tell."""
    octaves = np.log2(areas(analysis.pooled.true.xyxy).clip(1)).astype(int) // 2
    groups = np.unique(analysis.true_labels * 100 + octaves, return_inverse=True)[1]
    peers = np.bincount(groups)
    return np.asarray((np.bincount(groups, holds) / peers * (peers >= LEAST_PEERS))[groups])


def _repeated(analysis: Analysis, missed: Ints) -> Ints:
    true = analysis.pooled.true
    images = analysis.pooled.true_image
    one, other = close_pairs(true.xyxy[missed], images[missed], true.xyxy, images, SAME)
    # Where both are missed, the later one is the copy.
    return np.asarray(missed[one][(missed[one] > other) | ~np.isin(other, missed)])
