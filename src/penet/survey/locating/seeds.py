"""Pairs of detections that may show one object. Those that many other pairs agree with come first."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints
from penet.survey.locating.sightings import Sightings

NEIGHBOURS = 64
PARTNERS = (1, 2, 3, 4, 6, 9, 14, 22, 35, 55)  # of a photo: by their rank among its neighbours, so near ones and far
LEAST_PARALLAX = np.radians(3)
MISS = 0.2  # of an object's size, by which two rays through it may miss each other
MOST_PAIRS = 3_000_000  # that are tested at once


class Seeds(NamedTuple):
    pairs: Ints  # (N, 2) detections
    points: Floats  # where their rays meet
    sizes: Floats  # metres across


def find_seeds(seen: Sightings) -> Seeds:
    """Each detection's best pair, the best of all first."""
    photos = _photo_pairs(seen)
    work = np.diff(seen.starts)[photos].prod(1).cumsum()
    batches = np.split(photos, np.flatnonzero(np.diff(work // MOST_PAIRS)) + 1)
    pairs, points, sizes, faults = map(np.concatenate, zip(*(_meetings(seen, batch) for batch in batches), strict=True))
    order = np.argsort(faults - _votes(points, sizes, seen.family[pairs[:, 0]]), kind="stable")
    best = order[np.unique(np.unique(pairs[order].ravel(), return_index=True)[1] // 2)]
    return Seeds(pairs[best], points[best], sizes[best])


def _photo_pairs(seen: Sightings) -> Ints:
    """Near photos that look the same way. Those with no detection are passed over."""
    used = np.flatnonzero(np.diff(seen.starts))
    if len(used) < 2:
        return np.zeros((0, 2), int)
    distances, near = KDTree(seen.eyes[used]).query(seen.eyes[used], min(NEIGHBOURS, len(used)))
    unlike = 1 - np.einsum("pj,pkj->pk", seen.axes[used], seen.axes[used[near]])
    ranked = np.take_along_axis(near, np.argsort(distances * (1 + 4 * unlike), axis=1, kind="stable"), 1)
    partners = used[ranked[:, [rank for rank in PARTNERS if rank < ranked.shape[1]]]]
    pairs = np.sort(np.column_stack([np.repeat(used, partners.shape[1]), partners.ravel()]), axis=1)
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def _meetings(seen: Sightings, photos: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """The pairs whose rays meet, where, the size there, and a fault from 0 to 1."""
    counts = np.diff(seen.starts)[photos]
    which = np.repeat(np.arange(len(photos)), counts.prod(1))
    places = np.divmod(np.arange(len(which)) - (counts.prod(1).cumsum() - counts.prod(1))[which], counts[which, 1])
    a, b = seen.starts[photos[which, 0]] + places[0], seen.starts[photos[which, 1]] + places[1]
    whole = seen.cut.sum(1) == 0
    wanted = (seen.family[a] == seen.family[b]) & whole[a] & whole[b]
    a, b = a[wanted], b[wanted]
    first, second, base = seen.rays[a], seen.rays[b], seen.origins[b] - seen.origins[a]
    cosine, along, against = (np.einsum("ij,ij->i", *pair) for pair in ((first, second), (base, first), (base, second)))
    depths = np.stack([along - cosine * against, cosine * along - against]) / (1 - cosine**2).clip(1e-9)
    gaps = first * depths[0, :, None] - second * depths[1, :, None] - base
    sizes = (depths * seen.span[[a, b]]).clip(1e-9)
    allowed = MISS * sizes.mean(0) + 6 * (depths * seen.pixel[[a, b]]).mean(0).clip(0)
    faults = np.hypot(np.linalg.norm(gaps, axis=1) / allowed, np.log2(sizes[0] / sizes[1]))
    good = (faults < 1) & (depths.min(0) > 0) & (np.abs(cosine) < np.cos(LEAST_PARALLAX))
    points = seen.origins[a[good]] + first[good] * depths[0, good, None] - gaps[good] / 2
    return np.column_stack([a, b])[good], points, sizes.mean(0)[good], faults[good]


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
