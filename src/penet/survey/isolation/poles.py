"""A pole is a mast with what it carries: arms that end in the air, and fittings that stand clear of other things."""

from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Mask
from penet.survey.clouds.voxels import tree_of
from penet.survey.isolation.arms import CLEAR, CLUTTER, Member
from penet.survey.isolation.links import Links
from penet.survey.isolation.raised import Raised
from penet.survey.isolation.sites import Site, within
from penet.survey.isolation.spokes import Mast, find_spokes

SHAFT = 0.3  # metres from its axis within which points are the mast's
WELL_SCANNED = 25  # points on each metre of a mast, with which no arm goes unscanned
DENSEST = 60  # points on each metre; more tell of a mast's girth, not of how many an arm must have
SPECK = 3  # points
FITTING = 1.6  # metres from the axis; what reaches further ought to be an arm


@dataclass(frozen=True, eq=False)
class Pole:
    kept: Mask
    beyond: Floats  # the points of its arms that lie outside the site
    doubts: dict[str, float]
    is_well_scanned: bool


def pole_of(raised: Raised, site: Site, core: Mask, found: Mask, wire: Mask) -> Pole:
    """`found` hangs together with the `core`. Give it the arms that it lacks, and take away what is not its own."""
    mast = Mast.through(raised.points[core], float(np.median((raised.points[:, 2] - raised.heights)[core])))
    local = mast.local(np.vstack([raised.points, site.voxels_beyond()]))
    own = slice(len(raised))
    away = np.hypot(*local[own, :2].T)
    shaft = core | (found & (away < SHAFT))
    density = min(float(np.median(np.unique(raised.heights[shaft].round(), return_counts=True)[1])), DENSEST)
    wire = np.r_[wire, np.zeros(len(local) - len(raised), bool)]
    arms, planes, strung = np.zeros((3, len(local)), bool)
    stubs = []
    for spoke in find_spokes(local, float(raised.heights[shaft].max()), site.reach):
        member = Member(spoke, local, wire, raised.link)
        if length := member.arm_length(density, site.reach):
            arms[member.arm(length)] = True
            planes[member.plane(length)] = True
        elif member.is_wire(density):
            strung[member.line] = True
            stubs += [member.line] * member.is_like_boom(density, site.reach)
        elif member.starts_as_arm(density) and local[member.line, 2].mean() > mast.height / 2:
            stubs.append(member.line)
    found = found & ~(strung[own] & (away > 2 * SHAFT))
    frame = shaft | arms[own] | (found & planes[own])
    fittings = _fittings(raised, site, found & ~frame, frame, ~found & ~frame & ~wire[own] & ~strung[own])
    doubts = {
        "may lack an arm that is hard to tell from twigs or wires": 0.7
        if any(planes[stub].mean() < 0.5 for stub in stubs)
        else 1,
        "has a part that is no clear arm": 0.75 if away[fittings].max(initial=0) > FITTING else 1,
    }
    beyond = local[len(raised) :][arms[len(raised) :]] @ mast.shear + mast.foot
    return Pole(frame | fittings, beyond, doubts, density >= WELL_SCANNED or bool((away[arms[own]] > FITTING).any()))


def _fittings(raised: Raised, site: Site, loose: Mask, frame: Mask, others: Mask) -> Mask:
    """The parts of the `loose` points that sit on the `frame`, end within the area, and are not crowded by `others`."""
    kept = loose.copy()
    if loose.any():
        points = raised.points[loose]
        parts = Links(points, raised.link).parts()
        sizes = np.bincount(parts)
        distances, nearest = tree_of(points).query(raised.points[others], distance_upper_bound=CLEAR)
        crowd = np.bincount(parts[nearest[np.isfinite(distances)]], minlength=len(sizes))
        gaps = tree_of(raised.points[frame]).query(points, distance_upper_bound=0.7 * raised.link)[0]
        is_held = np.bincount(parts, np.isfinite(gaps)) > 0
        goes_on = np.bincount(parts, ~within(site.area.buffer(-raised.link), points)) > 0
        kept[loose] = (is_held & ~goes_on & (sizes > SPECK) & (crowd <= 2 * CLUTTER * sizes))[parts]
    return kept
