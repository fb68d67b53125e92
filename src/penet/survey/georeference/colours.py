"""Fitting cameras to the colours of a cloud, which settle what a flat site's shape leaves open.

Each photo is laid onto the cloud and compared with it from above, patch by patch.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from penet.core.arrays import Floats, Mask
from penet.core.images import read_image, resize, zoomed
from penet.core.parallel import threaded_map, workers
from penet.core.terminal import track
from penet.geo.frames import convert
from penet.survey.cameras.camera import Camera
from penet.survey.clouds import read_blocks
from penet.survey.clouds.occupancy import Occupancy
from penet.survey.georeference.likeness import aim_of
from penet.survey.georeference.moves import USUAL, Move
from penet.survey.georeference.reconcile import Reconciled

MOST_PHOTOS = 48
SIDE, PATCH = 512, 40  # cells of a photo's map, and of a patch of it
FINEST = 0.12  # metres in a cell
REACH = 6.0  # metres by which a patch may be off
ALIKE, CLEARLY = 0.5, 0.1  # the correlation of a match, and its lead over any other place
LEAST_PATCHES = 15  # of a photo
NEAR = 0.4  # metres within which a match agrees with a fit
ONE_PHOTO = np.array([0.5, 0.5, 0.5, 0.015, 0.015, 0.015, 0])  # how far it may differ from the rest, as in `USUAL`


@dataclass(frozen=True, eq=False)
class ColourFit:
    move: Move  # of the whole flight
    cameras: list[Camera]
    misfit: float  # metres by which the photos were off the cloud


class _Sights(NamedTuple):
    """Points of the cloud, and the rays on which photos show them."""

    points: Floats
    starts: Floats
    rays: Floats  # of unit length

    def gaps(self, move: Move) -> Floats:
        """From each ray, once moved, to its point."""
        lines, rays = self.points - move(self.starts), self.rays @ move.turn.T
        return np.asarray(lines - rays * (lines * rays).sum(1, keepdims=True))

    def misses(self, move: Move) -> Floats:
        return np.asarray(np.linalg.norm(self.gaps(move), axis=1))

    def fit(self, move: Move, usual: Floats) -> Move:
        across = np.eye(3) - self.rays[:, :, None] * self.rays[:, None]
        for fuzz in NEAR * np.array([8, 4, 2, 2, 1, 1, 0.5, 0.5]):
            weights = 1 / (fuzz * (1 + (self.misses(move) / fuzz) ** 2)) ** 2
            slopes = (across @ move.slopes(self.points)).reshape(-1, 7)
            move = move.improved(slopes, self.gaps(move).ravel(), weights.repeat(3), usual)
        return move


def fit_colours(cameras: list[Camera], folder: Path, site: Reconciled, space: Occupancy) -> ColourFit | None:
    """None if the cloud has no colours, or too few are found in the photos. The heights must be about right.

    If all the photos were compared, each also gets a small correction of its own: two solutions of one flight differ by
    more than a similarity.
    """
    aims = {index: aim for index in _spread(cameras, folder) if (aim := aim_of(cameras[index], space))}
    maps = {index: _Map(cameras[index], *aim) for index, aim in aims.items()}
    for tile in site.tiles:
        for block in read_blocks(tile.path, shaded=True):
            if block.shades is None or not block.shades.any():
                break
            points = convert(block.points, tile.frame, site.metres)
            for own in maps.values():
                own.add(points, block.shades)
    if not (rough := _fit(cameras, maps, folder, REACH)):
        return None
    # A photo that lies askew blurs its patches' matches, so it is laid on the cloud once more.
    fine = _fit(rough.cameras, maps, folder, REACH / 3, rough.move.centre + rough.move.shift)
    return (
        ColourFit(Move(rough.move.centre, rough.move.values + fine.move.values), fine.cameras, rough.misfit)
        if fine
        else rough
    )


def _fit(
    cameras: list[Camera], maps: dict[int, _Map], folder: Path, reach: float, centre: Floats | None = None
) -> ColourFit | None:
    found = threaded_map(lambda index: maps[index].compare(cameras[index], folder, reach), maps, workers())
    sights = dict(zip(maps, track(found, "Comparing colours", len(maps)), strict=True))
    sights = {index: own for index, own in sights.items() if len(own.points) >= LEAST_PATCHES}
    if len(sights) < 2:
        return None
    whole = _Sights(*map(np.vstack, zip(*sights.values(), strict=True)))
    still = Move(np.median(whole.points, 0) if centre is None else centre)
    move = whole.fit(still, USUAL)
    is_sound = whole.misses(move) < 2 * NEAR
    if is_sound.mean() < 0.5:
        return None
    moved = [move.camera(camera) for camera in cameras]
    for index, own in sights.items() if len(cameras) <= MOST_PHOTOS else ():
        own = own._replace(starts=move(own.starts), rays=own.rays @ move.turn.T)
        alone = own.fit(Move(moved[index].position), ONE_PHOTO)
        if (own.misses(alone) < NEAR).mean() > 0.5:
            moved[index] = alone.camera(moved[index])
    return ColourFit(move, moved, float(np.median(whole.misses(still)[is_sound])))


def _spread(cameras: list[Camera], folder: Path) -> list[int]:
    usable = [index for index, camera in enumerate(cameras) if not camera.guess and (folder / camera.photo).is_file()]
    return sorted(np.random.default_rng(0).permutation(usable)[:MOST_PHOTOS].tolist())


class _Map:
    """The cloud from above, where one camera looks."""

    def __init__(self, camera: Camera, aim: Floats, distance: float) -> None:
        self._pixel = distance / camera.lens.focal[0]
        self._cell = max(FINEST, self._pixel * max(camera.lens.size) / SIDE)
        self._corner = aim[:2] - self._cell * SIDE / 2
        self._level = aim[2]
        self._sums = np.zeros((3, SIDE * SIDE), np.float32)  # of the points, their shades and their heights

    def add(self, points: Floats, shades: Floats) -> None:
        x, y = ((points[:, axis] - self._corner[axis]) / self._cell for axis in (0, 1))
        rows = np.flatnonzero((x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE))
        if len(rows):
            cells = y[rows].astype(int) * SIDE + x[rows].astype(int)
            for total, values in zip(self._sums, (None, shades[rows], points[rows, 2] - self._level), strict=True):
                total += np.bincount(cells, values, SIDE * SIDE)

    def compare(self, camera: Camera, folder: Path, reach: float) -> _Sights:
        counts, shades, heights = self._sums.reshape(3, SIDE, SIDE)
        if not counts.any():
            return _Sights(*np.zeros((3, 0, 3)))
        is_held = _blurred(counts, 1.5) > 0.02
        # Beside the cloud, the photo is laid on the nearest heights.
        heights = np.where(is_held, _mean(heights, counts, 1.5), _mean(heights, counts, 12)) + self._level
        cloud = _detail(shades, counts) * is_held
        places = np.dstack([self._corner + self._cell * (np.mgrid[:SIDE, :SIDE].T + 0.5), heights])
        photo, is_shown = self._laid(camera, places, folder)
        pairs = _patches(cloud, photo, is_held, is_shown, round(reach / self._cell))
        points = places[pairs[:, 1].astype(int), pairs[:, 0].astype(int)]
        seen = np.column_stack(
            [self._corner + self._cell * (pairs[:, 2:] + 0.5), heights[tuple(pairs[:, :1:-1].round().astype(int).T)]]
        )
        rays = seen - camera.position
        starts = np.broadcast_to(camera.position, rays.shape)
        return _Sights(points, starts, rays / np.linalg.norm(rays, axis=1, keepdims=True))

    def _laid(self, camera: Camera, places: Floats, folder: Path) -> tuple[Floats, Floats]:
        """The photo's detail at each place, and whether it shows that."""
        lens = camera.lens
        size = zoomed(lens.size, min(1, 1.5 * self._pixel / self._cell))
        green = resize(read_image(folder / camera.photo, size), size)[..., 1].astype(np.float32)
        pixels = camera.project(places.reshape(-1, 3))[0].reshape(SIDE, SIDE, 2) * size / lens.size - 0.5
        spots = np.nan_to_num(pixels, nan=-9).clip(-9, 1e4).astype(np.float32)
        laid = cv2.remap(green, spots, None, cv2.INTER_LINEAR, borderValue=np.nan)
        is_shown = np.isfinite(laid).astype(np.float32)
        return _detail(np.nan_to_num(laid), is_shown) * is_shown, is_shown


def _blurred(values: Floats, cells: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), cells))


def _mean(sums: Floats, counts: Floats, cells: float) -> Floats:
    return _blurred(sums, cells) / (_blurred(counts, cells) + np.float32(1e-9))


def _detail(sums: Floats, counts: Floats) -> Floats:
    return _mean(sums, counts, 1) - _mean(sums, counts, 6)


def _patches(cloud: Floats, photo: Floats, is_held: Mask, is_shown: Floats, reach: int) -> Floats:
    """(N, 4): x and y of the middle of a patch of the cloud, and of the one place where the photo looks like it."""
    padded = np.pad(photo, reach)
    pairs = []
    for y in range(0, SIDE - PATCH, PATCH // 2):
        for x in range(0, SIDE - PATCH, PATCH // 2):
            patch = np.s_[y : y + PATCH, x : x + PATCH]
            if is_held[patch].mean() < 0.7 or is_shown[patch].mean() < 0.9:
                continue
            window = padded[y : y + PATCH + 2 * reach, x : x + PATCH + 2 * reach]
            scores = cv2.matchTemplate(window, cloud[patch], cv2.TM_CCOEFF_NORMED)
            _, best, _, (column, row) = cv2.minMaxLoc(scores)
            if best < ALIKE or not (0 < column < 2 * reach and 0 < row < 2 * reach):
                continue
            across = column + _summit(*scores[row, column - 1 : column + 2]) - reach
            down = row + _summit(*scores[row - 1 : row + 2, column]) - reach
            scores[max(0, row - 4) : row + 5, max(0, column - 4) : column + 5] = 0
            if best > scores.max() + CLEARLY:
                pairs.append((x, y, x + across, y + down))
    return np.asarray((np.reshape(pairs, (-1, 4)) + PATCH // 2).clip(0, SIDE - 1))


def _summit(before: float, peak: float, after: float) -> float:
    """Of the parabola through three scores, from the middle one."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-6)
