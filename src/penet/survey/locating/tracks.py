"""Joining the detections of one object, photo by photo, from a seed."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.locating.patterns import jitter
from penet.survey.locating.seeds import find_seeds
from penet.survey.locating.sightings import Sightings, ranks_within
from penet.survey.locating.terrain import MIDDLE, Terrain
from penet.survey.locating.trials import GATE, TERMS, Trials, tables, terms_of

FURTHEST = 3.0  # times the seed's distance, from which other photos may show its object
LEAST_SHARE = 0.2  # of the photos that have an object in frame must show it
SAME = 0.3  # of their size, within which two tracks that share few photos are one object
RIVALS = [1, 2, 3]  # the boxes of a photo that are tried for an object, by their nearness to it
ROUGHEST = 0.04  # radians by which a pose may be found to miss
_AT_ONCE = 4000  # seeds


@dataclass(frozen=True, eq=False)
class Tracks:
    """N objects and their detections."""

    members: np.ndarray  # (N,) arrays of detections
    centre: Floats
    size: Floats
    shape: Floats  # the terms of the series, about `centre`
    covariance: Floats  # of those
    disagreement: Floats  # the mean squared error of its edges, in variances
    reach: Floats  # the distance of the furthest photo that shows it
    chances: Ints  # the photos that have it in frame, from no further than that

    @classmethod
    def empty(cls, count: int = 0) -> Tracks:
        shapes = (count, 3), count, (count, TERMS), (count, TERMS, TERMS), count, count
        members = np.fromiter((np.zeros(0, int) for _ in range(count)), object, count)
        return cls(members, *map(np.zeros, shapes), np.zeros(count, int))  # type: ignore[call-arg, arg-type]

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, which: Mask | Ints) -> Tracks:
        return Tracks(*(getattr(self, field.name)[which] for field in fields(self)))

    def __add__(self, other: Tracks) -> Tracks:
        return Tracks(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @cached_property
    def counts(self) -> Ints:
        return np.fromiter(map(len, self.members), int, len(self))

    @cached_property
    def rows(self) -> tuple[Ints, Ints]:
        """The track and the detection of every member."""
        return np.repeat(np.arange(len(self)), self.counts), np.concatenate([np.zeros(0, int), *self.members])

    @property
    def firsts(self) -> Ints:
        """One detection of each."""
        return np.asarray(self.rows[1][self.counts.cumsum() - self.counts])

    def bundle(self, seen: Sightings) -> tuple[Floats, Floats]:
        """The mean of each track's rays, and the radians by which they differ from it."""
        owner, members = self.rows
        means = np.column_stack([np.bincount(owner, axis, len(self)) for axis in seen.rays[members].T])
        means = means / self.counts[:, None]
        return means, np.sqrt((1 - (means**2).sum(1)).clip(1e-6))

    def count_of(self, boxes: Mask) -> Ints:
        return np.bincount(self.rows[0][boxes[self.rows[1]]], minlength=len(self))

    def claim(self, free: Mask, terrain: Terrain) -> Mask:
        """Which get their detections, the best supported first. Those are then no longer `free`."""
        kept = np.zeros(len(self), bool)
        costs = self.counts * (self.disagreement - GATE - 1) + 2 * terrain.at(self.centre).surprise(
            self.centre, self.size
        )
        for index in np.argsort(costs, kind="stable").tolist():
            if free[members := self.members[index]].all():
                free[members] = False
                kept[index] = True
        return kept

    def stand_on(self, terrain: Terrain) -> Mask:
        low, high = terrain.at(self.centre).band(self.size, self.reach)
        slack = np.minimum(np.sqrt(self.covariance[:, 2, 2]), self.size)
        return np.asarray((self.centre[:, 2] > low - slack) & (self.centre[:, 2] < high + slack))


class Tracker:
    def __init__(self, seen: Sightings) -> None:
        self.seen, self.terms = seen, terms_of(seen.normals)

    def follow(self, free: Mask, terrain: Terrain, least: int = 3, most_cuts: int = 0) -> tuple[Tracks, Tracks]:
        """The tracks on `terrain` that take their detections from the `free` ones, and the doubtful, which take none.

        Any two rays may meet by chance.
        """
        seeds = find_seeds(self.seen, free & (self.seen.cut.sum(1) <= most_cuts), terrain, least - 2.5)
        sure, doubtful, waiting = Tracks.empty(), Tracks.empty(), np.arange(len(seeds.sizes))
        while len(waiting := waiting[free[seeds.pairs[waiting]].all(1)]):
            now = waiting[_leaders(seeds.points[waiting], seeds.sizes[waiting])][:_AT_ONCE]
            pairs, points, sizes = seeds.pairs[now], seeds.points[now], seeds.sizes[now]
            ranges = np.linalg.norm(self.seen.origins[pairs] - points[:, None], axis=2).max(1)
            owner, boxes = self._near(points, sizes, FURTHEST * ranges, self.seen.family[pairs[:, 0]])
            owner, boxes = (
                np.r_[np.arange(pairs.size) // 2, owner[free[boxes]]],
                np.r_[pairs.ravel(), boxes[free[boxes]]],
            )
            tracks = self._grown(owner, boxes, np.arange(len(owner)) < pairs.size, points, sizes, terrain)
            possible = (tracks.counts >= 2) & tracks.stand_on(terrain)
            strong = possible & (tracks.counts >= np.maximum(least, LEAST_SHARE * tracks.chances))
            kept = np.flatnonzero(strong)[tracks[strong].claim(free, terrain)]
            sure += tracks[kept]
            doubtful += tracks[possible & ~strong]
            strong[kept] = False  # the others lost detections to these, and may try again
            waiting = np.setdiff1d(waiting, now[~strong])
        return sure, doubtful

    def settled(self, tracks: Tracks, free: Mask, terrain: Terrain) -> Tracks:
        """Each detection goes to the track that it fits best, not to the one that came first."""
        seen, tracks = self.seen, self.merged(tracks)
        families = seen.family[tracks.firsts]
        owner, boxes = self._near(tracks.centre, tracks.size, FURTHEST * tracks.reach, families)
        misfit = np.full(len(owner), np.inf)
        for part, rows in tables(owner):
            trials = Trials(
                seen, self.terms, np.where(rows < 0, -1, boxes[rows]), tracks.centre[part], tracks.size[part]
            )
            misfit[rows[rows >= 0]] = trials.errors(tracks.shape[part], tracks.covariance[part])[0][rows >= 0]
        best = (misfit < GATE) & (ranks_within(boxes, misfit) == 0)
        owner, boxes = owner[best], boxes[best]
        free[boxes] = False
        start = ranks_within(owner * len(seen.eyes) + seen.photo[boxes], misfit[best]) == 0
        tracks = self._grown(owner, boxes, start, tracks.centre, tracks.size, terrain)
        return tracks[tracks.counts >= 2]

    def blur(self, tracks: Tracks) -> float:
        """Radians by which the poses miss, from the boxes that lie beside objects and far from any other box."""
        seen = self.seen
        owner, photo = seen.photos_showing(tracks.centre, 1.2 * tracks.reach, -tracks.size / 2)
        owner, photo = owner[seen.posed[photo]], photo[seen.posed[photo]]
        lines = tracks.centre[owner] - seen.eyes[photo]
        spots = seen.in_view(photo, lines[:, None])[:, 0]
        distances, boxes = seen.nearest(photo, seen.family[tracks.firsts][owner], spots, [1, 2])
        box, ranges = boxes[:, 0], np.linalg.norm(lines, axis=1)
        misses = np.linalg.norm(lines / ranges[:, None] - seen.rays[box], axis=1)
        radii = np.minimum(ROUGHEST, np.sqrt(0.025 / np.diff(seen.starts)[photo].clip(1)))  # few lie so near by chance
        is_alike = np.abs(np.log(seen.span[box] * ranges / tracks.size[owner])) < 0.3
        is_clear = (box >= 0) & is_alike & seen.whole[box] & (distances[:, 0] < np.minimum(distances[:, 1] / 2, radii))
        excess = misses[is_clear] ** 2 - (1.5 * jitter(seen)[box[is_clear]]) ** 2
        owners = np.full(len(seen), -1)
        owners[tracks.rows[1]] = tracks.rows[0]
        if len(excess) < 8 or (owners[box] == owner)[is_clear].mean() > 0.96:  # they have joined as it is
            return 0
        return float(np.sqrt(max(0, np.quantile(excess, 0.85))) / 1.5)

    def _near(self, points: Floats, sizes: Floats, within: Floats, families: Ints) -> tuple[Ints, Ints]:
        """Pairs of an object and a box that may show it."""
        seen = self.seen
        owner, photo = seen.photos_showing(points, within, sizes / 2)
        owner, photo = owner[seen.posed[photo]], photo[seen.posed[photo]]
        spots = seen.in_view(photo, (points[owner] - seen.eyes[photo])[:, None])[:, 0]
        boxes = seen.nearest(photo, families[owner], spots, RIVALS)[1]
        owner, boxes = owner[np.nonzero(boxes >= 0)[0]], boxes[boxes >= 0]
        lines, sizes = points[owner] - seen.origins[boxes], sizes[owner]
        along = np.einsum("ij,ij->i", lines, seen.rays[boxes])
        aside = np.einsum("ij,ij->i", lines, lines) - along**2
        near = (aside < sizes**2 + (3 * seen.blur * along) ** 2) & (along * seen.span[boxes] < 3 * sizes)
        return owner[near], boxes[near]

    def _grown(self, owner: Ints, boxes: Ints, start: Mask, points: Floats, sizes: Floats, terrain: Terrain) -> Tracks:
        """A track for each point, from those of its `boxes` that are at the `start`. It may end with none."""
        seen, ground = self.seen, terrain.at(points)
        tracks = replace(Tracks.empty(len(points)), centre=points.copy(), size=sizes)
        spreads = (
            1.5 * ground.sigma
            + np.where(ground.is_measured, 0.6, 0.2) * sizes
            + (ground.top - ground.level).clip(0) / 2
        )
        heights = ground.level + MIDDLE * sizes - points[:, 2]
        for part, rows in tables(owner):
            trials = Trials(seen, self.terms, np.where(rows < 0, -1, boxes[rows]), points[part], sizes[part])
            trials.expect(heights[part], spreads[part])
            chosen, misfit, shape, tracks.covariance[part] = trials.grow(start[rows] & (rows >= 0))
            tracks.centre[part] += shape[:, :3]
            tracks.shape[part, 3:] = shape[:, 3:]
            tracks.disagreement[part] = misfit.sum(1, where=chosen) / chosen.sum(1).clip(1)
            for index, which, own in zip(part.tolist(), trials.which, chosen, strict=True):
                tracks.members[index] = which[own]
        owner, members = tracks.rows
        np.maximum.at(tracks.reach, owner, np.linalg.norm(seen.origins[members] - tracks.centre[owner], axis=1))
        point, photo = seen.photos_showing(tracks.centre, 1.2 * tracks.reach, -0.2 * sizes)
        framed = (point * len(seen.eyes) + photo)[seen.posed[photo]]
        either = np.union1d(framed, owner * len(seen.eyes) + seen.photo[members])
        tracks.chances[:] = np.bincount(either // len(seen.eyes), minlength=len(tracks))
        return tracks

    def merged(self, tracks: Tracks) -> Tracks:
        """An object that looks unlike itself from some side may have got a second track, from other photos."""
        tracks = tracks[np.argsort(-tracks.counts, kind="stable")]
        kept, seen = np.ones(len(tracks), bool), self.seen
        places = tracks.centre * (1, 1, 0.4 if seen.blur else 1)  # rough poses show most in the height
        radii = SAME * tracks.size + 3 * seen.blur * tracks.reach
        for index, near in enumerate(KDTree(places).query_ball_point(places, radii)):
            own = tracks.members[index]
            for other in (tracks.members[other] for other in near if other < index and kept[other]):
                shared = np.isin(seen.photo[own], seen.photo[other]).mean()
                kept[index] &= shared > 0.4 or seen.family[own[0]] != seen.family[other[0]]
        return tracks[kept]


def _leaders(points: Floats, sizes: Floats) -> Mask:
    """The seeds that have no earlier one beside them: those would mostly grow the same track."""
    near = KDTree(points).query(points, list(range(1, 13)))
    return np.asarray(~((near[0] < sizes[:, None] / 2) & (near[1] < np.arange(len(points))[:, None])).any(1))
