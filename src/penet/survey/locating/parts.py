"""Second boxes on a part of an object can agree with each other, and so make an object inside it."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Mask
from penet.survey.locating.located import Located

A_PART = "it lies inside an object of its class that at least twice as many photos show"


def without_parts(objects: list[Located], is_often_missed: Mask) -> list[Located]:
    """The same objects, with those rejected that most photos miss and that stand in a surer one's footprint."""
    suspects = [index for index in np.flatnonzero(is_often_missed).tolist() if not objects[index].rejected]
    if not suspects:
        return objects
    tree = KDTree([objects[index].foot[:2] for index in suspects])
    parts = set()
    for whole in objects:
        if whole.footprint and not whole.rejected:
            near = (suspects[place] for place in tree.query_ball_point(whole.foot[:2], whole.footprint[0]))
            parts |= {index for index in near if _is_part(objects[index], whole)}
    return [replace(found, rejected=A_PART) if index in parts else found for index, found in enumerate(objects)]


def _is_part(part: Located, whole: Located) -> bool:
    assert whole.footprint
    length, width, heading = whole.footprint
    east, north, up = part.foot - whole.foot
    sine, cosine = np.sin(np.radians(heading)), np.cos(np.radians(heading))
    is_inside = abs(east * sine + north * cosine) < length / 2 and abs(east * cosine - north * sine) < width / 2
    is_weaker = 2 * len(part.views) <= len(whole.views)
    return bool(is_inside and abs(up) < whole.height and is_weaker and part.label == whole.label)
