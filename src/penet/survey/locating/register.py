"""Located objects against a register of marks: which are matched, which are missing, and which are new."""

import numpy as np
import shapely

from penet.core.taxonomy import Taxonomy
from penet.survey.labelling.marks import Mark
from penet.survey.locating.objects import Located


def match_register(objects: list[Located], taxonomy: Taxonomy, marks: list[Mark], tolerance: float) -> dict[int, Mark]:
    """The mark of each object that has one, the nearest pairs first.

    Classes must agree or share a parent. A mark of a class that the detector does not know may match any object.
    """
    feet, shapes = (
        shapely.points(np.reshape([o.foot[:2] for o in objects], (-1, 2))),
        np.array([m.shape for m in marks]),
    )
    found, listed = shapely.STRtree(shapes).query(feet, "dwithin", tolerance)
    order = np.argsort(shapely.distance(feet[found], shapely.centroid(shapes[listed])), kind="stable")
    families, taken, matches = taxonomy.families, set(), {}
    known = {name.casefold(): family for name, family in zip(taxonomy.names, families, strict=True)}
    for index, number in zip(found[order].tolist(), listed[order].tolist(), strict=True):
        agrees = known.get(marks[number].name.casefold()) in (None, families[objects[index].label])
        if agrees and index not in matches and number not in taken:
            matches[index] = marks[number]
            taken.add(number)
    return matches
