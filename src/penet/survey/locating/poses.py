"""What the boxes themselves tell of the poses and the ground, before they are joined."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats, Ints
from penet.survey.locating.pairs import Depths, Meetings, photo_pairs
from penet.survey.locating.patterns import Matcher, Matches, jitter, wobble
from penet.survey.locating.sightings import CALIBRATED, Sightings, unit
from penet.survey.locating.terrain import MIDDLE, Surface, Terrain, level_of

NEAR, AROUND = (1, 2, 3), (1, 2, 3, 5, 8)  # a photo's partners by rank: to find the ground, and to tie the strips
MOST_PHOTOS = 200  # that are matched, unless their poses need it
AGREED = 0.45  # jitters: poses under which matched rays miss by less are left as they are
LEAST_TIES = 8  # matched boxes that tie a photo to the others
MOST_TURN = 0.3  # radians of doubt about a pose, beyond which its pattern is not sought
ROUNDS = 10


def refined(seen: Sightings, terrain: Terrain) -> tuple[Sightings, Terrain]:
    """The poses, nudged if matched boxes clearly miss each other; and the terrain, with the level of those boxes."""
    usable = seen.whole & (seen.guesses[:, 2:4].max(1) < MOST_TURN)[seen.photo]
    if not len(pairs := photo_pairs(seen, usable, AROUND)):
        return seen, terrain
    rough = terrain
    if not terrain.surfaces:
        matches = Matcher(seen, Depths.of(seen, terrain, usable)).matches(_some(photo_pairs(seen, usable, NEAR)))
        rough = terrain.plus(_level(seen, matches))
    matcher = Matcher(seen, Depths.of(seen, rough, usable))
    asked = _some(pairs) if seen.posed.all() else pairs
    matches = matcher.matches(asked)
    if len(matches.a) < 2 * LEAST_TIES:
        misses = matcher.lone_misses(asked[seen.posed[asked].all(1)])
        excess = np.sqrt(np.maximum(0, np.median(misses) ** 2 - AGREED**2)) if len(misses) >= LEAST_TIES else 0
        return replace(seen, blur=max(seen.blur, float(excess * np.median(jitter(seen))))), rough
    if seen.posed.all() and _miss(seen, matches) < AGREED:
        return seen, terrain.plus(_level(seen, matches))
    misses = Meetings.of(seen, matches.a, matches.b).misses / wobble(seen, matcher.depths)[matches.a]
    if seen.posed.all() and (excess := float(np.median(misses))) > 1:  # rougher than matched poses should be
        seen = replace(seen, guesses=seen.guesses * 1.5 * excess)
        matcher = Matcher(seen, matcher.depths)
        matches = matcher.matches(asked)
    moved = _nudged(seen, matches if len(asked) == len(pairs) else matcher.matches(pairs), rough)
    # With the poses nearly right, the pairs that were a row out, or not matched at all, are matched again.
    again = Matcher(moved, Depths.of(moved, terrain.plus(_level(moved, matches)), usable)).matches(pairs)
    if len(again.a) >= len(matches.a) / 2:
        moved, matches = _nudged(seen, again, rough, moved), again
    if seen.posed.all() and _miss(moved, matches) > 0.75 * _miss(seen, matches):
        moved = seen
    return moved, terrain.plus(_level(moved, matches))


def _some(pairs: Ints) -> Ints:
    firsts = np.unique(pairs[:, 0])
    return pairs[np.isin(pairs[:, 0], firsts[:: 1 + len(firsts) // MOST_PHOTOS])]


def _miss(seen: Sightings, matches: Matches) -> float:
    return float(np.median(Meetings.of(seen, matches.a, matches.b).misses / jitter(seen)[matches.a]))


def _level(seen: Sightings, matches: Matches) -> Surface | None:
    met = Meetings.of(seen, matches.a, matches.b)
    good = (met.parallax > 0.03) & (met.depths.min(0) > 0) & seen.posed[seen.photo[[matches.a, matches.b]]].all(0)
    a, first = np.unique(matches.a[good], return_inverse=True)
    weights = met.parallax[good] ** 2
    depths = np.bincount(first, weights * met.depths[0, good]) / np.bincount(first, weights)
    return level_of(seen.origins[a] + seen.rays[a] * depths[:, None], depths * seen.span[a])


def _nudged(seen: Sightings, matches: Matches, terrain: Terrain, start: Sightings | None = None) -> Sightings:
    """By robust least squares, in which every camera is held to its given pose as firmly as that is known."""
    firsts, index, group = np.unique(matches.a, return_index=True, return_inverse=True)
    boxes, group = np.r_[firsts, matches.b], np.r_[np.arange(len(firsts)), group]
    photo, count, start = seen.photo[boxes], len(seen.eyes), start or seen
    points = start.origins[firsts] + start.rays[firsts] * matches.depths[index, None]
    ground = terrain.at(points)
    sizes = matches.depths[index] * seen.span[firsts]
    levels = np.where(np.isfinite(ground.sigma), ground.level + MIDDLE * sizes, points[:, 2])
    hold = np.hypot(ground.sigma.clip(max=20), 0.3 * sizes) ** -2 / len(points)  # they all share one error
    firmness = seen.guesses[:, [0, 0, 1, 2, 2, 3]].clip(1e-3).ravel() ** -2
    noise = jitter(seen)[boxes] / 2
    shifts = start.eyes - seen.eyes
    turns = Rotation.from_matrix(start.bases.swapaxes(1, 2) @ np.linalg.inv(seen.bases).swapaxes(1, 2))
    for step in range(ROUNDS):
        rays = turns[photo].apply(seen.rays[boxes])
        lines = points[group] - seen.origins[boxes] - shifts[photo]
        ways, ranges = unit(lines), np.linalg.norm(lines, axis=1).clip(0.5)
        aside = (np.eye(3) - ways[:, :, None] * ways[:, None]) / ranges[:, None, None]
        misses = ways - rays
        errors = np.linalg.norm(misses, axis=1) / noise
        scale = max(1.5, np.median(errors) * (4 if step < 2 else 1.5))
        weights = (1 / noise / np.sqrt(1 + (errors / scale) ** 2))[:, None, None]
        by_pose = _blocks(weights * np.concatenate([-aside, np.cross(np.eye(3), rays[:, None])], 2), photo, count)
        by_point = _blocks(weights * aside, group, len(points))
        wanted = -(weights[:, 0] * misses).ravel()
        normals = np.eye(3) / ranges[: len(points), None, None] ** 2
        normals[:, 2, 2] += hold
        np.add.at(normals, group, weights**2 * aside @ aside)
        inverse = _blocks(np.linalg.inv(normals), np.arange(len(points)), len(points))
        pull = by_point.T @ wanted + np.outer(hold * (levels - points[:, 2]), (0, 0, 1)).ravel()
        mixed = by_pose.T @ by_point
        reduced = by_pose.T @ by_pose - mixed @ inverse @ mixed.T + sparse.diags_array(firmness)
        held = firmness * np.hstack([shifts, turns.as_rotvec()]).ravel()
        change = spsolve(reduced.tocsc(), by_pose.T @ wanted - held - mixed @ (inverse @ pull))
        most = 0.1 * ranges[: len(points), None]  # or a wrong match flies off
        points = points + (inverse @ (pull - mixed.T @ change)).reshape(-1, 3).clip(-most, most)
        shifts = shifts + change.reshape(-1, 6)[:, :3]
        turns = Rotation.from_rotvec(change.reshape(-1, 6)[:, 3:]) * turns
    is_tied = np.bincount(seen.photo[np.unique(boxes[errors < 3])], minlength=count) >= LEAST_TIES
    moved = seen.moved(turns.as_matrix(), shifts)
    guesses = np.where(is_tied[:, None], CALIBRATED, seen.guesses)
    return replace(moved, posed=seen.posed | is_tied, guesses=guesses, blur=0 if is_tied.all() else seen.blur)


def _blocks(blocks: Floats, columns: Ints, count: int) -> sparse.bsr_array:
    """A matrix with one block in each row of blocks."""
    rows, height, width = blocks.shape
    return sparse.bsr_array((blocks, columns, np.arange(rows + 1)), shape=(rows * height, count * width))
