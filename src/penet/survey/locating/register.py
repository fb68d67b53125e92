"""Located objects against a register of marks: which are matched, which are missing, and which are new."""

from collections import Counter

import numpy as np
import shapely

from penet.core.taxonomy import Taxonomy
from penet.survey.labelling.marks import Mark
from penet.survey.locating.located import Located


def unsought(marks: list[Mark], matches: dict[int, Mark], taxonomy: Taxonomy) -> list[Mark]:
    """Those whose class the detector knows by no name."""
    known = {*_families(taxonomy), *(mark.name.casefold() for mark in matches.values())}
    return [mark for mark in marks if mark.name.casefold() not in known]


def match_register(objects: list[Located], taxonomy: Taxonomy, marks: list[Mark], tolerance: float) -> dict[int, Mark]:
    """The mark of each object that has one, the nearest pairs first.

    Classes must agree or share a parent. A class that the detector does not know is taken for another name of one that
    it does, if most of its marks have an object that is left over.
    """
    feet = shapely.points(np.reshape([found.foot[:2] for found in objects], (-1, 2)))
    shapes = np.array([mark.shape for mark in marks])
    found, listed = shapely.STRtree(shapes).query(feet, "dwithin", tolerance)
    known, families = _families(taxonomy), taxonomy.families
    wanted = np.array([known.get(mark.name.casefold(), -1) for mark in marks])
    order = np.lexsort((shapely.distance(feet[found], shapely.centroid(shapes[listed])), wanted[listed] < 0))
    taken, matches = set(), {}
    for index, number in zip(found[order].tolist(), listed[order].tolist(), strict=True):
        if wanted[number] in (-1, families[objects[index].label]) and index not in matches and number not in taken:
            matches[index] = marks[number]
            taken.add(number)
    totals, hits = Counter(mark.name for mark in marks), Counter(mark.name for mark in matches.values())
    return {
        index: mark
        for index, mark in matches.items()
        if mark.name.casefold() in known or 2 * hits[mark.name] > totals[mark.name]
    }


def _families(taxonomy: Taxonomy) -> dict[str, int]:
    """By the name of a class or of a parent."""
    pairs = zip((*taxonomy.parents, *taxonomy.names), 2 * taxonomy.families.tolist(), strict=True)
    return {name.casefold(): family for name, family in pairs if name}
