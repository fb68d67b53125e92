"""How far each object's boxes can be trusted: a score from 0 to 1, and the reasons why it is not 1."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely

from penet.survey.clouds.voxels import tree_of
from penet.survey.labelling.finding import Finding
from penet.survey.labelling.marks import Mark

CHECK = 0.8  # objects that score less are worth a look
ENOUGH_POINTS = 60
LEAST_CLASS = 4  # objects, for a class to have a usual size
USUAL = 1.35  # the ratio to that size which is always accepted; more in a class whose sizes vary
RARE = 0.08  # of a class; a size that more of it share is a kind of its own
SAME_OBJECT = 0.3  # metres between the middles, or the marks, of two objects that are one


@dataclass(frozen=True)
class Quality:
    score: float
    reasons: tuple[str, ...]
    height: float  # metres
    length: float  # its longest extent on the map


def assess(findings: dict[Mark, Finding]) -> dict[Mark, Quality]:
    """For the marks that have an object."""
    sizes = {mark: _size(finding) for mark, finding in findings.items() if len(finding.offsets)}
    faults = {mark: _own_faults(findings[mark]) for mark in sizes}
    classes = defaultdict(list)
    for mark in sizes:
        classes[mark.name].append(mark)
    for members in classes.values():
        for axis, word in enumerate(("high", "long") if len(members) >= LEAST_CLASS else ()):
            values = np.array([sizes[mark][axis] for mark in members]).clip(min=0.5)
            ratios = np.abs(np.log(values / np.median(values)))
            usual = max(math.log(USUAL), 4.5 * np.median(ratios))
            for mark, value, ratio in zip(members, values, ratios, strict=True):
                if ratio > usual and (np.abs(np.log(values / value)) < math.log(USUAL)).sum() <= max(
                    2, RARE * len(values)
                ):
                    text = f"unusual size for its class: {value:.1f} m {word}, not about {np.median(values):.1f} m"
                    faults[mark][text] = max(0.3, math.exp(-ratio))
    marks = list(sizes)
    middles = [findings[m].anchor + (findings[m].offsets.min(0) + findings[m].offsets.max(0)) / 2 for m in marks]
    places = [(*mark.shape.centroid.coords[0], 0) for mark in marks]
    doubles = (tree_of(np.reshape(points, (-1, 3))).query_pairs(SAME_OBJECT) for points in (middles, places))
    for one, other in set().union(*doubles):
        faults[marks[one]][f"the same object as mark {marks[other].id}"] = 0.5
        faults[marks[other]][f"the same object as mark {marks[one].id}"] = 0.5
    return {m: Quality(round(math.prod(faults[m].values()), 2), tuple(faults[m]), *sizes[m]) for m in marks}


def _size(finding: Finding) -> tuple[float, float]:
    plan = shapely.linestrings(finding.offsets[:, :2])
    return float(np.ptp(finding.offsets[:, 2])), 2 * float(shapely.minimum_bounding_radius(plan))


def _own_faults(finding: Finding) -> dict[str, float]:
    """Each reason, with the factor by which it lowers the score."""
    facts, count = finding.facts, len(finding.offsets)
    if count < ENOUGH_POINTS and facts.made in ("cloud", "edited"):
        return {f"few points: {count}": 0.3 + 0.45 * count / ENOUGH_POINTS} | facts.doubts
    return dict(facts.doubts)
