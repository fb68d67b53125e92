"""Pairs of photos, and the pairs of their boxes whose rays pass each other.

Two rays meet only if they lie in one plane with both cameras. So boxes are sorted by the angle of that plane, and each
is tried against its neighbours in that order alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.locating.sightings import Sightings, runs, unit
from penet.survey.locating.terrain import LEAST_DIP, MIDDLE, SLOPE, Ground, Terrain

NEIGHBOURS = 64
_BOXES, _PRODUCTS = 100_000, 20_000_000  # of the photo pairs that are worked on at once


class Depths(NamedTuple):
    """Metres along each box's ray at which its object may stand."""

    likely: Floats  # NaN where that is not known
    near: Floats
    far: Floats
    ground: Ground

    @classmethod
    def of(cls, seen: Sightings, terrain: Terrain, wanted: Mask) -> Depths:
        """They are not known for the boxes that are not `wanted`."""
        likely, ground = np.full(len(seen), np.nan), Terrain().at(seen.origins)
        likely[wanted], own = terrain.meet(seen.origins[wanted], seen.rays[wanted], MIDDLE * seen.span[wanted])
        for values, known in zip(ground, own, strict=True):
            values[wanted] = known
        low, high = ground.band(likely * seen.span, likely)
        dips = np.maximum(-seen.rays[:, 2], LEAST_DIP)
        flatness = 1 + 2 * SLOPE * np.sqrt(1 - dips**2) / dips  # along a flat ray, the ground may rise or fall
        near, far = (likely + ((seen.origins[:, 2] - z) / dips - likely) * flatness for z in (high, low))
        return cls(likely, np.nan_to_num(near).clip(0), np.nan_to_num(far, nan=1e9).clip(0, 1e9), ground)


def photo_pairs(seen: Sightings, usable: Mask, ranks: tuple[int, ...]) -> Ints:
    """Each photo that has `usable` boxes, with others by their `ranks` in being near and looking the same way."""
    used = np.unique(seen.photo[usable])
    if len(used) < 2:
        return np.zeros((0, 2), int)
    axes = seen.bases[used, 2]
    distances, near = KDTree(seen.eyes[used]).query(seen.eyes[used], min(NEIGHBOURS, len(used)))
    unlike = 1 - np.einsum("pj,pkj->pk", axes, axes[near])
    ranked = np.take_along_axis(near, np.argsort(distances * (1 + 4 * unlike), axis=1, kind="stable"), 1)
    ranks = ranks if len(used) > len(ranks) + 1 else tuple(range(1, len(used)))
    partners = used[ranked[:, [rank for rank in ranks if rank < ranked.shape[1]]]]
    pairs = np.column_stack([np.repeat(used, partners.shape[1]), partners.ravel()])
    return np.asarray(pairs[np.linalg.norm(seen.eyes[pairs[:, 0]] - seen.eyes[pairs[:, 1]], axis=1) > 0.05])


def batches(seen: Sightings, photos: Ints, usable: Mask) -> list[Ints]:
    counts = np.bincount(seen.photo[usable], minlength=len(seen.eyes))[photos]
    work = (counts.prod(1) / _PRODUCTS + counts.sum(1) / _BOXES).cumsum()
    return np.split(photos, np.flatnonzero(np.diff(work.astype(int))) + 1)


def passing(
    seen: Sightings, photos: Ints, probes: tuple[Ints, Ints], angles: Floats, usable: Mask, depths: Depths
) -> tuple[Ints, Ints]:
    """For `probes`, each a pair of `photos` and a box of its first: the second's boxes that pass within `angles`.

    Returns the probe and the box of each.
    """
    pair, own = probes
    theirs, others = seen.in_photos(photos[:, 1])
    theirs, others = theirs[usable[others]], others[usable[others]]
    base = seen.eyes[photos[:, 1]] - seen.eyes[photos[:, 0]]
    along = unit(base)
    across = unit(np.cross(along, seen.bases[photos[:, 0], 2] + 0.3 * seen.bases[photos[:, 0], 1]))
    axes = np.stack([along, across, np.cross(across, along)], 1)

    def polar(pairs: Ints, boxes: Ints) -> tuple[Floats, Floats]:
        """The plane's angle, apart from those of other pairs and families; and the cosine to the base."""
        x, y, z = np.einsum("nij,nj->in", axes[pairs], seen.rays[boxes])
        return np.arctan2(y, z) + 16 * (seen.family[boxes] * len(photos) + pairs), x

    planes, cosines = polar(theirs, others)
    order = np.argsort(planes)
    planes, slants, others = planes[order], np.arccos(cosines[order].clip(-1, 1)), others[order]
    plane, cosine = polar(pair, own)
    sine = np.sqrt((1 - cosine**2).clip(1e-9))
    width = np.minimum(angles / sine, np.pi)
    length = np.linalg.norm(base, axis=1)[pair]
    most, least = (np.arctan2(depth * sine, depth * cosine - length) for depth in (depths.near[own], depths.far[own]))
    most = np.where(depths.near[own] > 0, most, np.pi)
    probe, place = runs(np.searchsorted(planes, plane - width), np.searchsorted(planes, plane + width))
    slant = slants[place]
    within = (slant >= (least - angles)[probe]) & (slant <= (most + angles)[probe])
    return probe[within], others[place[within]]


class Meetings(NamedTuple):
    """Where pairs of rays come nearest."""

    depths: Floats  # (2, N) along each
    gaps: Floats  # (N, 3) from the second to the first
    parallax: Floats  # radians

    @classmethod
    def of(cls, seen: Sightings, a: Ints, b: Ints) -> Meetings:
        first, second, base = seen.rays[a], seen.rays[b], seen.origins[b] - seen.origins[a]
        cosine, along, against = (
            np.einsum("ij,ij->i", *two) for two in ((first, second), (base, first), (base, second))
        )
        depths = np.stack([along - cosine * against, cosine * along - against]) / (1 - cosine**2).clip(1e-9)
        gaps = first * depths[0, :, None] - second * depths[1, :, None] - base
        return cls(depths, gaps, np.arccos(np.abs(cosine).clip(0, 1)))

    @property
    def misses(self) -> Floats:
        """The gaps in radians."""
        return np.asarray(np.linalg.norm(self.gaps, axis=1) / np.abs(self.depths).mean(0).clip(1e-9))
