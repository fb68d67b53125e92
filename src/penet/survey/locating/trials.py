"""Fitting an upright shape to the boxes that may show it, for many objects at once.

An upright object reaches a certain way in each direction, and each edge of a box measures that reach along its plane's
normal. With the reach written as a short series, the fit is linear, and its covariance says how well the next photo
must agree.
"""

from collections.abc import Iterator

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.locating.sightings import Sightings

MISFIT = 0.03  # of an object's size, by which an edge may miss the series
JITTER = 2.0  # pixels of an edge's own error
GATE = 5.0  # the mean of a box's squared errors, in variances, up to which it joins
# For each term, its usual value and its spread, in sizes: the centre; half the height; the radius; the outline's
# elongation and squareness; and how the top differs from the bottom in place, radius and elongation.
_USUAL = np.array([0, 0, 0, 0.25, 0.2, *[0] * 9])
_SPREAD = np.array([3, 3, 3, 0.2, 0.15, 0.1, 0.1, 0.03, 0.03, 0.06, 0.06, 0.05, 0.03, 0.03])
TERMS = len(_USUAL)
_AT_ONCE = 4000  # boxes; so few stay in the processor's cache


def terms_of(normals: Floats) -> Floats:
    x, y, z = np.moveaxis(normals, -1, 0)
    level, angle, upper = np.hypot(x, y), 2 * np.arctan2(y, x), np.tanh(3 * z + 0.5)
    outline = [level * wave for wave in (1, np.cos(angle), np.sin(angle), np.cos(2 * angle), np.sin(2 * angle))]
    return np.stack([x, y, z, np.abs(z), *outline, *(upper * term for term in (x, y, *outline[:3]))], -1)


def tables(owner: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Some owners at a time, and a table of their rows that is filled up with -1."""
    order, counts = np.argsort(owner, kind="stable"), np.bincount(owner)
    starts, ranked = counts.cumsum() - counts, np.argsort(counts, kind="stable")
    ranked = ranked[counts[ranked] > 0]
    for part in np.split(ranked, np.flatnonzero(np.diff(counts[ranked].cumsum() // _AT_ONCE)) + 1):
        if len(part):
            places = np.arange(counts[part].max())
            yield part, np.where(places < counts[part, None], order.take(starts[part, None] + places, mode="clip"), -1)


class Trials:
    """For N objects of about `sizes` near `points`: the (N, M) detections that may show each, or -1."""

    def __init__(self, seen: Sightings, terms: Floats, which: Ints, points: Floats, sizes: Floats) -> None:
        self.which, self.photo, self.cut, self.terms = which, seen.photo[which], seen.cut[which], terms[which]
        self.reach = np.einsum("nmej,nmej->nme", seen.normals[which], seen.anchors[which] - points[:, None, None])
        distances = ((seen.origins[which] - points[:, None]) ** 2).sum(2)
        angles = (JITTER * seen.pixel[which]) ** 2 + seen.blur**2
        self.noise = ((MISFIT * sizes[:, None]) ** 2 + angles * distances)[..., None]
        self.usual, self.firmness = _USUAL * sizes[:, None], (_SPREAD * sizes[:, None]) ** -2

    def expect(self, heights: Floats, sigmas: Floats) -> None:
        """Hold each centre to a height above its point, within a standard deviation that may be infinite."""
        self.usual[:, 2] = np.where(np.isfinite(sigmas), heights, 0)
        self.firmness[:, 2] += sigmas**-2

    def fit(self, trust: Floats) -> tuple[Floats, Floats]:
        """The terms and their covariance, from a weight for each edge."""
        count = len(self.which)
        terms = self.terms.reshape(count, -1, TERMS)
        weighted = (terms * (~self.cut * trust / self.noise).reshape(count, -1, 1)).swapaxes(1, 2)
        covariance = np.linalg.inv(weighted @ terms + self.firmness[:, None] * np.eye(TERMS))
        moments = weighted @ self.reach.reshape(count, -1, 1) + (self.firmness * self.usual)[..., None]
        return (covariance @ moments)[..., 0], covariance

    def errors(self, shape: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
        """Each box's squared error in variances; each edge's; and those variances. It may reach past a cut edge."""
        terms = self.terms.reshape(len(shape), -1, TERMS)
        misses = (terms @ shape[..., None]).reshape(self.reach.shape) - self.reach
        variances = self.noise + np.einsum("nij,nij->ni", terms @ covariance, terms).reshape(misses.shape)
        errors = np.where(self.cut & (misses > 0), 0, misses) ** 2 / variances
        return np.where(self.which < 0, np.inf, errors.sum(2) / (4 - self.cut.sum(2)).clip(1)), errors, variances

    def grow(self, chosen: Mask) -> tuple[Mask, Floats, Floats, Floats]:
        """The boxes that join, their errors, the terms and their covariance.

        The surest photos join first, so that the vaguer ones are judged by a better fit.
        """
        trust: Floats = chosen[..., None].astype(float)
        for step in range(8):
            shape, covariance = self.fit(trust)
            misfit, errors, variances = self.errors(shape, covariance)
            costs = misfit + np.log(variances.prod(2) / self.noise[..., 0] ** 4) / 4 + self.cut.sum(2)
            costs = np.where(misfit < GATE, costs.clip(max=900), 999)
            order = np.argsort(self.photo * 1000 + costs, axis=1)
            repeated = np.diff(np.take_along_axis(self.photo, order, 1), prepend=-1) == 0  # one box a photo
            np.put_along_axis(costs, order, np.where(repeated, 999, np.take_along_axis(costs, order, 1)), 1)
            ranks = costs.argsort(1).argsort(1)
            earlier, chosen = chosen, (costs < 999) & (ranks < 3 * chosen.sum(1, keepdims=True))
            if step and np.array_equal(earlier.sum(1), chosen.sum(1)):
                break
            trust = chosen[..., None] / (1 + errors / 6)
        return chosen, misfit, shape, covariance
