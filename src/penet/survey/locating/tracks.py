"""Joining the detections of one object, photo by photo, from a seed.

An upright object reaches a certain way in each direction, and each edge of a box measures that reach along its plane's
normal. With the reach written as a short series, the fit is linear, and its covariance says how well the next photo
must agree.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.locating.seeds import find_seeds
from penet.survey.locating.sightings import Sightings

MISFIT = 0.03  # of an object's size, by which an edge may miss the series
JITTER = 2.0  # pixels of an edge's own error
GATE = 5.0  # the mean of a box's squared errors, in variances, up to which it joins
FURTHEST = 3.0  # times the seed's distance, from which other photos may show its object
LEAST_SHARE = 0.2  # of the photos that have an object in frame must show it
SAME = 0.3  # of their size, within which two tracks that share few photos are one object
# For each term, its usual value and its spread, in sizes: the centre; half the height; the radius; the outline's
# elongation and squareness; and how the top differs from the bottom in place, radius and elongation.
_USUAL = np.array([0, 0, 0, 0.25, 0.2, *[0] * 9])
_SPREAD = np.array([3, 3, 3, 0.2, 0.15, 0.1, 0.1, 0.03, 0.03, 0.06, 0.06, 0.05, 0.03, 0.03])


@dataclass(frozen=True, eq=False)
class Track:
    members: Ints
    centre: Floats
    size: float
    shape: Floats  # the terms of the series, about `centre`
    covariance: Floats  # of those
    disagreement: float  # the mean squared error of its edges, in variances


def _terms(normals: Floats) -> Floats:
    x, y, z = np.moveaxis(normals, -1, 0)
    level, angle, upper = np.hypot(x, y), 2 * np.arctan2(y, x), np.tanh(3 * z + 0.5)
    outline = [level * wave for wave in (1, np.cos(angle), np.sin(angle), np.cos(2 * angle), np.sin(2 * angle))]
    return np.stack([x, y, z, np.abs(z), *outline, *(upper * term for term in (x, y, *outline[:3]))], -1)


class _Trial:
    """The detections that may show an object of about `size` near `point`."""

    def __init__(self, seen: Sightings, which: Ints, point: Floats, size: float, terms: Floats) -> None:
        self.which, self.point, self.size, self.photo, self.cut = which, point, size, seen.photo[which], seen.cut[which]
        lines = seen.origins[which] - point
        self.terms = terms[which]
        self.reach = np.einsum("nej,nej->ne", seen.normals[which], seen.anchors[which] - point)
        self.noise = (MISFIT * size) ** 2 + (JITTER * seen.pixel[which, None]) ** 2 * (lines**2).sum(1, keepdims=True)

    def fit(self, chosen: Ints, trust: Floats | None = None) -> tuple[Floats, Floats]:
        weights = (~self.cut[chosen] / self.noise[chosen] * (1 if trust is None else trust)).ravel()
        terms, prior = self.terms[chosen].reshape(len(weights), -1), (_SPREAD * self.size) ** -2
        covariance = np.linalg.inv((terms.T * weights) @ terms + np.diag(prior))
        return covariance @ ((weights * self.reach[chosen].ravel()) @ terms + prior * _USUAL * self.size), covariance

    def errors(self, shape: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each edge's squared error in variances, and those variances. The object may reach past a cut edge."""
        misses = self.terms @ shape - self.reach
        variances = self.noise + ((self.terms @ covariance) * self.terms).sum(-1)
        return np.where(self.cut & (misses > 0), 0, misses) ** 2 / variances, variances

    def misfit(self, errors: Floats) -> Floats:
        """Each box's error, shared among its uncut edges."""
        return np.asarray(errors.sum(1) / (4 - self.cut.sum(1)).clip(1))

    def grow(self, chosen: Ints) -> Track | None:
        """The surest photos join first, so that the vaguer ones are judged by a better fit."""
        trust = None
        for _ in range(8):
            shape, covariance = self.fit(chosen, trust)
            errors, variances = self.errors(shape, covariance)
            misfit = self.misfit(errors)
            costs = misfit + np.log(variances / self.noise).mean(1) + self.cut.sum(1)
            fitting = np.flatnonzero(misfit < GATE)
            fitting = fitting[np.argsort(costs[fitting], kind="stable")]
            fitting = fitting[np.sort(np.unique(self.photo[fitting], return_index=True)[1])]  # one box a photo
            earlier, chosen = chosen, np.sort(fitting[: 3 * len(chosen)])
            if len(chosen) < 2:
                return None
            if trust is not None and np.array_equal(earlier, chosen):
                break
            trust = 1 / (1 + errors[chosen] / 6)
        around, error = np.r_[np.zeros(3), shape[3:]], float(misfit[chosen].mean())
        return Track(self.which[chosen], self.point + shape[:3], self.size, around, covariance, error)


class Tracker:
    def __init__(self, seen: Sightings) -> None:
        self.seen, self.terms = seen, _terms(seen.normals)

    def tracks(self) -> list[Track]:
        """Those with three views or more take their detections first: any two rays may meet by chance."""
        free, found, doubtful = np.ones(len(self.seen), bool), [], []
        for pair, point, size in zip(*find_seeds(self.seen), strict=True):
            if free[pair].all() and (track := self._grow(pair, point, size, free)):
                if len(track.members) >= max(3, LEAST_SHARE * self.chances(track)):
                    free[track.members] = False
                    found.append(track)
                else:
                    doubtful.append(track)
        found = self._settled(self._merged(found), free)
        for track in sorted(doubtful, key=lambda track: (-len(track.members), track.disagreement)):
            if free[track.members].all():
                free[track.members] = False
                found.append(track)
        return found

    def chances(self, track: Track) -> int:
        """The photos that have it in frame, from no further than those that show it."""
        photos = self.seen.photo[track.members]
        furthest = np.linalg.norm(self.seen.origins[track.members] - track.centre, axis=1).max()
        return len(np.union1d(photos, self.seen.photos_showing(track.centre, 1.2 * furthest)))

    def _trial(self, members: Ints, point: Floats, size: float, free: Mask) -> _Trial:
        seen = self.seen
        distance = np.linalg.norm(seen.origins[members[:2]] - point, axis=1).max()
        near = seen.in_photos(seen.photos_showing(point, FURTHEST * distance, size / 2))
        near = near[free[near] & (seen.family[near] == seen.family[members[0]])]
        lines = point - seen.origins[near]
        along = np.einsum("ij,ij->i", lines, seen.rays[near])
        near = near[(np.einsum("ij,ij->i", lines, lines) - along**2 < size**2) & (along * seen.span[near] < 3 * size)]
        return _Trial(seen, np.union1d(near, members), point, size, self.terms)

    def _grow(self, members: Ints, point: Floats, size: float, free: Mask) -> Track | None:
        trial = self._trial(members, point, size, free)
        return trial.grow(trial.which.searchsorted(members))

    def _merged(self, tracks: list[Track]) -> list[Track]:
        """An object that looks unlike itself from some side may have got a second track, from other photos."""
        if not tracks:
            return tracks
        tracks, kept = sorted(tracks, key=lambda track: -len(track.members)), np.ones(len(tracks), bool)
        centres = np.array([track.centre for track in tracks])
        for index, near in enumerate(KDTree(centres).query_ball_point(centres, [SAME * t.size for t in tracks])):
            own = tracks[index].members
            for other in (tracks[other].members for other in near if other < index and kept[other]):
                shared = np.isin(self.seen.photo[own], self.seen.photo[other]).mean()
                kept[index] &= shared > 0.4 or self.seen.family[own[0]] != self.seen.family[other[0]]
        return [track for track, keep in zip(tracks, kept, strict=True) if keep]

    def _settled(self, tracks: list[Track], free: Mask) -> list[Track]:
        """Each detection goes to the track that it fits best, not to the one that came first."""
        everything, owner, least, nearby = np.ones_like(free), np.full(len(free), -1), np.full(len(free), GATE), []
        for index, track in enumerate(tracks):
            trial = self._trial(track.members, track.centre, track.size, everything)
            misfit = trial.misfit(trial.errors(track.shape, track.covariance)[0])
            better = misfit < least[trial.which]
            owner[trial.which[better]], least[trial.which[better]] = index, misfit[better]
            nearby.append(trial.which)
        settled = []
        for index, (track, near) in enumerate(zip(tracks, nearby, strict=True)):
            own = near[owner[near] == index]
            if np.array_equal(own, track.members):
                settled.append(track)
            elif len(own) > 1:
                again = _Trial(self.seen, own, track.centre, track.size, self.terms).grow(np.arange(len(own)))
                settled += [again] if again else []
        free &= owner < 0
        return settled
