"""Pairs of detections that may show one object. Those that many other pairs agree with come first."""

import itertools
from typing import NamedTuple

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.locating.pairs import Depths, Meetings, batches, passing, photo_pairs
from penet.survey.locating.sightings import Sightings, ranks_within
from penet.survey.locating.terrain import Ground, Terrain

PARTNERS = (1, 2, 3, 4, 6, 9, 14, 22, 35, 55)  # of a photo: by their rank among its neighbours, so near ones and far
LEAST_PARALLAX = np.radians(3)
MISS = 0.2  # of an object's size, by which two rays through it may miss each other
MOST_MEETINGS = 5  # that are kept of a box with those of another photo


class Seeds(NamedTuple):
    pairs: Ints  # (N, 2) detections
    points: Floats  # where their rays meet
    sizes: Floats  # metres across


def find_seeds(seen: Sightings, usable: Mask, terrain: Terrain, least_votes: float = 0) -> Seeds:
    """Each usable detection's best pair on the `terrain`, the best of all first."""
    depths = Depths.of(seen, terrain, usable)
    photos = np.unique(np.sort(photo_pairs(seen, usable, PARTNERS), axis=1), axis=0)
    parts = [_meetings(seen, batch, usable, depths) for batch in batches(seen, photos, usable)]
    pairs, points, sizes, faults = map(np.concatenate, zip(*parts, strict=True))
    votes = _votes(points, sizes, seen.family[pairs[:, 0]])
    order = np.argsort(faults - votes, kind="stable")
    order = order[votes[order] >= least_votes]
    best = order[np.unique(np.unique(pairs[order].ravel(), return_index=True)[1] // 2)]
    return Seeds(pairs[best], points[best], sizes[best])


def _meetings(seen: Sightings, photos: Ints, usable: Mask, depths: Depths) -> tuple[Ints, Floats, Floats, Floats]:
    """The pairs whose rays meet, where, the size there, and how unlikely that is."""
    pair, boxes = seen.in_photos(photos[:, 0])
    pair, boxes = pair[usable[boxes]], boxes[usable[boxes]]
    allowed = MISS * seen.span[boxes] + 6 * seen.pixel[boxes] + 3 * seen.blur
    probe, b = passing(seen, photos, (pair, boxes), allowed, usable, depths)
    a = boxes[probe]
    met = Meetings.of(seen, a, b)
    sizes = (met.depths * seen.span[[a, b]]).clip(1e-9)
    faults = np.hypot(met.misses / allowed[probe], np.log2(sizes[0] / sizes[1]))
    good = np.flatnonzero((faults < 1) & (met.depths.min(0) > 0) & (met.parallax > LEAST_PARALLAX))
    good = good[ranks_within(probe[good], faults[good]) < MOST_MEETINGS]
    points = seen.origins[a[good]] + seen.rays[a[good]] * met.depths[0, good, None] - met.gaps[good] / 2
    a, b, sizes = a[good], b[good], sizes[:, good].mean(0)
    ground = Ground._make(values[a] for values in depths.ground)
    vague = ground._replace(sigma=np.hypot(ground.sigma, 0.05 * sizes / met.parallax[good]))
    return np.column_stack([a, b]), points, sizes, faults[good] + vague.surprise(points, sizes)


def _votes(points: Floats, sizes: Floats, families: Ints) -> Floats:
    """How many points lie near each: the mean count of its cell in several shifted grids."""
    cells = np.zeros(len(points))
    for family in np.unique(families):
        cells[families == family] = 0.3 * np.median(sizes[families == family])
    votes = np.zeros(len(points))
    for shift in (shift for shift in itertools.product((0, 0.5), repeat=3) if sum(shift) % 1 == 0):
        keys = np.floor(points / cells[:, None] + shift).astype(np.int64) @ (1 << 44, 1 << 24, 1 << 8) + families
        _, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
        votes += counts[cell] / 4
    return votes
