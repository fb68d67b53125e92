"""Fitting tie points to the shape of a cloud, which needs no colour, and judging how far the fit can be believed."""

from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Ints, Mask
from penet.survey.clouds.occupancy import VOXEL, Occupancy
from penet.survey.clouds.voxels import cubes, tree_of
from penet.survey.georeference.moves import USUAL, Move

MOST_TIES, SEARCHED_TIES, LEAST_TIES = 6000, 1000, 60
FUZZ = 0.3  # metres: how near a tie comes to the cloud where the two agree
PATCH = 4.0  # metres; ties within one square of this size share their errors, and count as one witness
RIVAL = 1.2  # metres in plan from which another shift is a different answer
CLEARLY, SURELY = 2.5, 3.5  # standard errors by which a fit must beat every rival, and leaving things as they are
_STEPS = 7  # of a search, to each side
_BITS = np.array(np.unravel_index(np.arange(64), (4, 4, 4))).T


@dataclass(frozen=True, eq=False)
class Fit:
    move: Move
    level: Move  # the best change of height alone
    is_clear: bool  # no other shift in plan fits nearly as well
    is_better: bool  # than no move at all
    is_plan_off: bool  # a change of height alone does not explain it
    misfit: float  # metres by which it moves the ties, as a root mean square


def height_gap(ties: Floats, space: Occupancy) -> float | None:
    """The commonest height of the cloud above the ties, however large. None if few lie over it."""
    tops = _around(space, ties, 2).surface(200_000)
    if len(ties) < LEAST_TIES or not len(tops):
        return None
    distances, nearest = tree_of(tops[:, :2]).query(ties[:, :2], distance_upper_bound=2)
    gaps = np.sort(tops[nearest[distances < 2], 2] - ties[distances < 2, 2])
    if len(gaps) < LEAST_TIES:
        return None
    ends = np.searchsorted(gaps, gaps + 1.5)
    start = int((ends - np.arange(len(gaps))).argmax())
    return float(np.median(gaps[start : ends[start]]))


def fit_shape(ties: Floats, space: Occupancy, reach: float) -> Fit | None:
    """Among shifts of up to `reach` metres in plan. None if too few ties lie over the cloud."""
    ties = ties[np.random.default_rng(0).permutation(len(ties))[:MOST_TIES]]
    if (gap := height_gap(ties, space)) is None:
        return None
    surface = _Surface(_around(space, ties, reach + 2))
    ties = ties[surface.covers(ties)]
    if len(ties) < LEAST_TIES:
        return None
    centre = np.median(ties, 0)
    nodes, scores = surface.search(ties[:SEARCHED_TIES], gap, reach)
    starts = [nodes[0], *_peaks(nodes, scores, 3)]
    tried = [surface.refine(ties[:SEARCHED_TIES], Move.by(centre, start), USUAL * (USUAL > 1)) for start in starts]
    best = max(tried, key=lambda move: np.nanmean(surface.closeness(move(ties))))
    best = surface.refine(ties, best, USUAL * (USUAL > 1))
    turned = surface.refine(ties, best, USUAL)
    if surface.lead(turned(ties), best(ties)) > SURELY and _apart(turned(ties), best(ties)) > FUZZ / 2:
        best = turned
    placed = best(ties)

    levelled = surface.levelled(placed, 3)[0]  # as its rivals are

    def lead_over(shift: Floats) -> float:
        return surface.lead(levelled, surface.levelled(placed + shift - best.shift, 3)[0])

    others = np.linalg.norm(nodes[:, :2] - best.shift[:2], axis=1) > RIVAL
    ring = RIVAL * np.array([(np.cos(angle), np.sin(angle), 0) for angle in np.arange(8) * np.pi / 4])
    rivals = [*_peaks(nodes[others], scores[others], 6), *(best.shift + ring)]
    is_clear = all(lead_over(shift) > CLEARLY for shift in rivals)
    level = surface.refine(ties, Move.by(centre, nodes[0] * (0, 0, 1)), USUAL * (np.arange(7) == 2))
    # Where the answer is clear, a large shift needs no further proof.
    is_far = is_clear and _apart(placed, level(ties)) > RIVAL / 2
    is_plan_off = is_far or surface.lead(placed, level(ties)) > SURELY
    return Fit(best, level, is_clear, is_far or surface.lead(placed, ties) > SURELY, is_plan_off, _apart(placed, ties))


def _apart(points: Floats, others: Floats) -> float:
    return float(np.sqrt(((points - others) ** 2).sum(1).mean()))


def _peaks(nodes: Floats, scores: Floats, count: int) -> list[Floats]:
    """The best shifts that are each a different answer."""
    peaks: list[Floats] = []
    for node in nodes[np.argsort(-scores)]:
        if len(peaks) < count and all(np.linalg.norm((node - peak)[:2]) > RIVAL for peak in peaks):
            peaks.append(node)
    return peaks


def _around(space: Occupancy, points: Floats, reach: float) -> Occupancy:
    """The bricks within `reach` of the points in plan, and some more."""
    side = 16
    squares = np.unique(np.floor(points[:, :2] / side), axis=0) * side
    parts = [space.within(np.r_[square - reach, square + side + reach]) for square in squares]
    return Occupancy.union([space[:0], *parts])


def _columns(points: Floats) -> Ints:
    x, y = np.floor(points[:, :2]).astype(np.int64).T
    return np.asarray((x << 32) + y)


class _Surface:
    """The middles of the cloud's voxels."""

    def __init__(self, space: Occupancy) -> None:
        corners = space.corners()
        bricks, bits = np.nonzero(np.unpackbits(space.masks[:, None].view(np.uint8), 1, bitorder="little"))
        self._points = corners[bricks] + (_BITS[bits] + 0.5) * VOXEL
        self._tree = tree_of(self._points)
        self._columns = np.unique(_columns(corners + 0.5))

    def covers(self, points: Floats) -> Mask:
        columns = _columns(points)
        return np.asarray(self._columns.take(np.searchsorted(self._columns, columns), mode="clip") == columns)

    def closeness(self, points: Floats) -> Floats:
        """From 1 on the cloud to 0 far from it. NaN beside it, or its edges would draw the ties inwards."""
        distances = self._tree.query(points, distance_upper_bound=3 * FUZZ)[0]
        return np.where(self.covers(points), np.exp(-0.5 * (distances / FUZZ) ** 2), np.nan)

    def lead(self, points: Floats, others: Floats) -> float:
        """By how many standard errors the ties fit better at `points` than at `others`."""
        gains = np.nan_to_num(self.closeness(points) - self.closeness(others))
        sums = np.bincount(cubes(points * (1, 1, 0), PATCH)[1], gains)
        return float(sums.sum() / np.sqrt(sums @ sums + 1))

    def levelled(self, points: Floats, rounds: int = 1) -> tuple[Floats, Floats]:
        """The points raised and tilted onto the cloud, and about how far each then is from it."""
        plane = np.column_stack([np.ones(len(points)), (points - points.mean(0))[:, :2]])
        for _ in range(rounds):
            distances, nearest = self._tree.query(points, distance_upper_bound=1.5)
            is_near = np.isfinite(distances)
            gaps = self._points[nearest[is_near]] - points[is_near]
            rise, rows = np.zeros(3), plane[is_near]
            for _ in range(3):
                weighted = rows.T / (1 + ((gaps[:, 2] - rows @ rise) / FUZZ) ** 2)
                rise = np.linalg.solve(weighted @ rows + np.diag([1, 1e3, 1e3]), weighted @ gaps[:, 2])
            points = points + np.outer(plane @ rise, (0, 0, 1))
            distances[is_near] = np.linalg.norm(gaps - np.outer(rows @ rise, (0, 0, 1)), axis=1)
        return points, distances

    def search(self, ties: Floats, gap: float, reach: float) -> tuple[Floats, Floats]:
        """Shifts on a grid, from the middle outwards, and their scores. Each starts from its neighbour's heights."""
        step = reach / _STEPS
        cells = [(x, y) for x in range(-_STEPS, _STEPS + 1) for y in range(-_STEPS, _STEPS + 1)]
        heights = {(0, 0): self.levelled(ties + np.array([0, 0, gap]), 3)[0][:, 2]}
        nodes, scores = [], []
        for x, y in sorted((cell for cell in cells if np.hypot(*cell) < _STEPS + 0.5), key=lambda c: np.hypot(*c)):
            inner = heights[x - np.sign(x), y - np.sign(y)]
            points, distances = self.levelled(np.column_stack([ties[:, :2] + (x * step, y * step), inner]))
            heights[x, y] = points[:, 2]
            closeness = np.exp(-0.5 * (distances[self.covers(points)] / max(FUZZ, step / 2)) ** 2)
            nodes.append((points - ties).mean(0))
            scores.append(closeness.sum() / max(len(closeness), len(ties) / 2))
        return np.array(nodes), np.array(scores)

    def refine(self, ties: Floats, move: Move, usual: Floats) -> Move:
        """Iterative closest points, to planes. The prior holds whatever the site's shape leaves free."""
        for fuzz in (2 * FUZZ, 2 * FUZZ, *[FUZZ] * 8):
            points = move(ties)
            distances, nearest = self._tree.query(points, 8, distance_upper_bound=1.5)
            is_near = np.isfinite(distances[:, -1])
            around = self._points[nearest[is_near]]
            middles = around.mean(1)
            around -= middles[:, None]
            normals = np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][..., 0]
            gaps = ((middles - points[is_near]) * normals).sum(1)
            slopes = (normals[:, None] @ move.slopes(ties[is_near]))[:, 0]
            move = move.improved(slopes, gaps, np.exp(-0.5 * (distances[is_near, 0] / fuzz) ** 2) / fuzz**2, usual)
        return move
