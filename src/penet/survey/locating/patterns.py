"""Matching the boxes of two photos by the pattern that they make.

One tree of a row is like the next, but the gaps, sizes and crookedness of a hundred are not. A guess pairs one box with
one of the other photo. Ever wider rings of its neighbours are then carried over, and each ring refines an affine
correction for the errors of pose and ground.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import sides
from penet.survey.locating.pairs import Depths, Meetings, batches, passing
from penet.survey.locating.sightings import Sightings, ranks_within
from penet.survey.locating.terrain import LEAST_DIP

SAMPLE = 80  # boxes of a photo, by which a guess is judged at last
ANCHORS = 4  # boxes of a photo, from which guesses start
RINGS = ((range(2, 10), 96), (range(10, 58, 3), 48), (range(58, 346, 18), 32))  # neighbours by rank; guesses kept
MARGIN = 20.0  # below the merit of a pair's best guess, within which others are kept
WEIGHT = 20  # boxes that the mean evidence counts for; its sum would favour whichever guess overlaps most
LEAST_EVIDENCE, LEAST_MATCHES, LEAST_SHARE = 10.0, 4, 0.35
USUAL_RANGE = 50.0  # metres, where the ground is not known


class Matches(NamedTuple):
    a: Ints  # a box, once for each other photo that shows its object
    b: Ints
    depths: Floats  # along the ray of `a`, roughly


def jitter(seen: Sightings) -> Floats:
    """Radians by which the middles of two boxes of one object differ, with the poses right."""
    return np.asarray(np.hypot(0.06 * seen.span, 3 * seen.pixel))


def wobble(seen: Sightings, depths: Depths) -> Floats:
    """Radians by which the errors of its pose may turn each ray."""
    plan, height, tilt, heading, focal = seen.guesses[seen.photo].T
    ranges = np.nan_to_num(depths.likely, nan=USUAL_RANGE)
    aside = np.linalg.norm(seen.rays[:, :2], axis=1)
    parts = plan / ranges, tilt, aside * height / ranges, aside * heading, np.linalg.norm(seen.spots, axis=1) * focal
    return np.asarray(np.linalg.norm(parts, axis=0))


@dataclass(frozen=True, eq=False)
class _Guesses:
    pair: Ints
    other: Ints  # the second photo
    anchor: Ints
    level: Floats  # the height of the anchor's object
    prior: Floats  # the logarithm of how likely the poses and the ground make it
    middle: Floats  # (N, 2): where the anchor is carried to, before the correction
    precision: Floats  # (N, 3, 3) and (N, 3, 2): the normal equations of the correction
    moments: Floats
    evidence: Floats
    tried: Floats  # how many boxes gave that

    def __getitem__(self, which: Mask | Ints) -> _Guesses:
        return _Guesses(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def merit(self) -> Floats:
        return np.asarray(WEIGHT * self.evidence / (self.tried + 2) + self.prior)

    def best(self, most: int) -> _Guesses:
        highest = np.full(self.pair.max(initial=0) + 1, -np.inf)
        np.maximum.at(highest, self.pair, self.merit)
        return self[(ranks_within(self.pair, -self.merit) < most) & (self.merit > highest[self.pair] - MARGIN)]


class Matcher:
    def __init__(self, seen: Sightings, depths: Depths) -> None:
        self.seen, self.depths = seen, depths
        self._jitter, self._wobble = jitter(seen), wobble(seen, depths)
        self._relief = depths.ground.level * depths.ground.is_measured.any()  # a guessed slope may be a wrong one
        self._sides = sides(seen.boxes.xyxy).clip(1) * seen.pixel[:, None]
        whole = np.flatnonzero(seen.whole)
        ranks = ranks_within(seen.photo[whole], np.random.default_rng(0).random(len(whole)))
        self._samples = np.full((len(seen.eyes), min(SAMPLE, ranks.max(initial=0) + 1)), -1)
        self._samples[seen.photo[whole[ranks < SAMPLE]], ranks[ranks < SAMPLE]] = whole[ranks < SAMPLE]
        distances = seen.nearest(seen.photo, seen.family, seen.spots, [2, 4, 9])[0]
        self._density = ((1, 3, 8) / (np.pi * np.maximum(distances, seen.span[:, None]) ** 2)).max(1).clip(1)

    def matches(self, photos: Ints) -> Matches:
        """Those of the best guess for each pair of `photos`, if it is good."""
        parts, done = [], 0
        for batch in batches(self.seen, photos, self.seen.whole):
            pair, *rest = self._judged(batch)
            parts.append((pair + done, *rest))
            done += len(batch)
        pair, merit, level, found, depths, anchor = map(np.concatenate, zip(*parts, strict=True))
        best = ranks_within(pair, -merit - self._agreement(pair, merit, level, anchor)) == 0
        a, b = self._samples[self.seen.photo[anchor[best]]], found[best]
        return Matches(a[b >= 0], b[b >= 0], depths[best][b >= 0])

    def lone_misses(self, photos: Ints) -> Floats:
        """The misses of boxes that only one other could match, in jitters; none if most have several."""
        misses, crowded = [np.zeros(0)], 0
        for batch in batches(self.seen, photos, self.seen.whole):
            pair, a, b = self._candidates(batch)
            _, probe, counts = np.unique(pair * len(self.seen) + a, return_inverse=True, return_counts=True)
            a, b = a[counts[probe] == 1], b[counts[probe] == 1]
            misses.append(Meetings.of(self.seen, a, b).misses / self._jitter[a])
            crowded += int((counts > 1).sum())
        return np.concatenate(misses if sum(map(len, misses)) > crowded else misses[:1])

    def _candidates(self, photos: Ints) -> tuple[Ints, Ints, Ints]:
        """For a few boxes of each first photo that the second is likely to show: the pair, the box and its partners."""
        seen, samples = self.seen, self._samples[photos[:, 0]]
        base = seen.eyes[photos[:, 1]] - seen.eyes[photos[:, 0]]
        ranges = self.depths.likely[samples]
        ranges = np.where(np.isnan(ranges), 2.5 * np.linalg.norm(base, axis=1, keepdims=True), ranges)
        lines = seen.rays[samples] * ranges[..., None] - base[:, None]
        outside = (lines @ seen.frames[photos[:, 1]].swapaxes(1, 2)).max(2) / ranges
        order = np.argsort(np.where(samples < 0, np.inf, outside.clip(-0.1)), axis=1, kind="stable")[:, :ANCHORS]
        anchors = np.take_along_axis(samples, order, 1)
        pair, anchors = np.nonzero(anchors >= 0)[0], anchors[anchors >= 0]
        theirs = np.where(seen.posed[photos[pair, 1]], 0, self._wobble[self._samples[photos[pair, 1], 0]])
        angles = 3 * np.linalg.norm(
            [self._jitter[anchors], np.sqrt(2) * np.maximum(self._wobble[anchors], theirs)], axis=0
        )
        probe, b = passing(seen, photos, (pair, anchors), angles, seen.whole, self.depths)
        return pair[probe], anchors[probe], b

    def _guesses(self, photos: Ints) -> _Guesses:
        seen, depths = self.seen, self.depths
        pair, a, b = self._candidates(photos)
        met = Meetings.of(seen, a, b)
        is_known = np.isfinite(depths.likely[a])
        ranges = np.where(met.depths[0] > 0, met.depths[0], np.inf).clip(depths.near[a], depths.far[a])
        sigma = np.linalg.norm([self._jitter[a], self._wobble[a], self._wobble[b]], axis=0)
        leeway = np.hypot((depths.far - depths.near)[a] / 5, sigma * ranges / met.parallax.clip(1e-3))
        prior = -0.5 * ((met.misses / sigma) ** 2 + np.nan_to_num((met.depths[0] - depths.likely[a]) / leeway) ** 2)
        level = seen.origins[a, 2] + seen.rays[a, 2] * ranges
        middle = self._carried(a, level, seen.photo[b], a[:, None])[0][:, 0]
        errors = seen.guesses[seen.photo[[a, b]]]
        skew = 0.03**2 + (errors[..., 3:] ** 2).sum((0, 2)) + (errors[..., 1] ** 2).sum(0) / ranges.clip(1) ** 2
        precision = np.column_stack([self._jitter[a] ** -2, 1 / skew, 1 / skew])[:, None] * np.eye(3)
        moments = precision[:, :, :1] * (seen.spots[b] - middle)[:, None]
        guesses = _Guesses(pair, seen.photo[b], a, level, prior, middle, precision, moments, 0 * prior, 0 * prior)
        return guesses[(-seen.rays[a, 2] > LEAST_DIP) & (ranges < 1e8) & (is_known | (met.parallax > 0.03))]

    def _carried(self, anchor: Ints, level: Floats, other: Ints, boxes: Ints) -> tuple[Floats, Floats, Floats]:
        """Where the `other` photo has (N, M) `boxes` that stand level with their anchor; their depths; their scales."""
        seen = self.seen
        heights = level[:, None] + self._relief[boxes] - self._relief[anchor, None]
        ranges = ((seen.origins[boxes, 2] - heights) / np.maximum(-seen.rays[boxes, 2], LEAST_DIP)).clip(0.1)
        lines = seen.origins[boxes] + seen.rays[boxes] * ranges[..., None] - seen.eyes[other, None]
        return seen.in_view(other, lines), ranges, ranges / np.linalg.norm(lines, axis=2).clip(0.1)

    def _tested(self, guesses: _Guesses, boxes: Ints) -> tuple[_Guesses, Ints, Floats]:
        """The guesses with what (N, M) `boxes` add; the match of each box or -1; and its depth."""
        seen, other = self.seen, guesses.other
        spots, ranges, scales = self._carried(guesses.anchor, guesses.level, other, boxes)
        terms = np.concatenate([np.ones((*boxes.shape, 1)), spots - guesses.middle[:, None]], 2)
        gains = terms @ np.linalg.inv(guesses.precision)
        expected = spots + gains @ guesses.moments
        edges = (seen.frames[other] @ seen.bases[other].swapaxes(1, 2)).swapaxes(1, 2)
        outside = (expected @ edges[:, :2] + edges[:, 2:]).max(2)
        tried = (
            (boxes >= 0) & (boxes != guesses.anchor[:, None]) & seen.whole[boxes] & (outside < -seen.span[boxes] / 2)
        )
        distances, found = np.full(boxes.shape, np.inf), np.full(boxes.shape, -1)
        near = seen.nearest(other[np.nonzero(tried)[0]], seen.family[boxes[tried]], expected[tried], [1])
        distances[tried], found[tried] = near[0][:, 0], near[1][:, 0]
        noise = (self._jitter[boxes] * scales) ** 2 + 0.004**2 * (terms[..., 1:] ** 2).sum(2)  # as the ground is uneven
        variance = noise + (gains * terms).sum(2)
        odds = np.exp(-0.5 * distances**2 / variance) / (2 * np.pi * variance * self._density[boxes])
        odds *= 0.75 * self._likeness(guesses, boxes, found, scales)
        belief = odds / (odds + 0.25)
        weighted = (terms * (belief / noise)[..., None]).swapaxes(1, 2)
        tested = replace(
            guesses,
            precision=guesses.precision + weighted @ terms,
            moments=guesses.moments + weighted @ (seen.spots[found] - spots),
            evidence=guesses.evidence + np.log(odds + 0.25).sum(1, where=tried),
            tried=guesses.tried + tried.sum(1),
        )
        return tested, np.where(belief > 0.5, found, -1), ranges

    def _likeness(self, guesses: _Guesses, boxes: Ints, found: Ints, scales: Floats) -> Floats:
        """The odds that the sides of two boxes give for their being one object."""
        seen = self.seen
        is_turned = np.abs((seen.bases[seen.photo[guesses.anchor], 0] * seen.bases[guesses.other, 0]).sum(1)) < 0.7
        own, theirs = self._sides[boxes] * scales[..., None], self._sides[found]
        theirs = np.where(is_turned[:, None, None], theirs[..., ::-1], theirs)
        errors = (own - theirs) ** 2 / ((0.08 * own) ** 2 + (4 * seen.pixel[boxes, None]) ** 2)
        return np.asarray(0.3 + 2.5 * np.exp(-0.5 * errors.sum(2)))

    def _judged(self, photos: Ints) -> tuple[Ints, Floats, Floats, Ints, Floats, Ints]:
        """Of the good guesses: the pair, the merit, the level, the sample's matches and depths, and the anchor."""
        seen, guesses = self.seen, self._guesses(photos)
        room = 1 if np.isfinite(self.depths.likely).any() else 3  # with no ground, an exact grid fits at many levels
        for ranks, most in RINGS:
            if ranks[0] <= np.diff(seen.starts)[photos].max(initial=0):
                anchors, which = np.unique(guesses.anchor, return_inverse=True)
                ring = seen.nearest(seen.photo[anchors], seen.family[anchors], seen.spots[anchors], list(ranks))[1]
                guesses = self._tested(guesses, ring[which])[0].best(room * most)
        for most in (16, 12, 12):
            guesses = guesses.best(room * room * most)
            guesses = replace(guesses, evidence=0 * guesses.evidence, tried=0 * guesses.tried)
            guesses, found, depths = self._tested(guesses, self._samples[seen.photo[guesses.anchor]])
        counts = (found >= 0).sum(1)
        good = (guesses.evidence > LEAST_EVIDENCE) & (counts >= np.maximum(LEAST_MATCHES, LEAST_SHARE * guesses.tried))
        guesses = guesses[good]
        return guesses.pair, guesses.merit, guesses.level, found[good], depths[good], guesses.anchor

    def _agreement(self, pair: Ints, merit: Floats, level: Floats, anchor: Ints) -> Floats:
        """What the pairs around each guess add to its merit. A false level fits only one spacing of the cameras."""
        if not len(pair):
            return merit
        _, first, pair = np.unique(pair, return_index=True, return_inverse=True)
        eyes = self.seen.origins[anchor]
        steps = (np.log((eyes[:, 2] - level).clip(1, 2000)) / 0.02).astype(int)
        table = np.full((len(first), steps.max() + 1), -np.inf, np.float32)
        np.maximum.at(table, (pair, steps), merit)
        table = ndimage.maximum_filter1d((table - table.max(1, keepdims=True) + MARGIN).clip(0), 3)
        near = KDTree(eyes[first]).query(eyes[first], list(range(1, 1 + min(30, len(first)))))[1]
        return np.asarray(3 * table[near[pair], steps[:, None]].mean(1))
