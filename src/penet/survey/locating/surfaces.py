"""The ground from a cloud, from matched points, from a terrain raster or from the height of take-off."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from penet.core.arrays import Floats
from penet.core.errors import UserError
from penet.core.rasters import open_raster
from penet.geo.frames import FOOT, Frame, convert, parse_frame
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import VOXEL, Occupancy
from penet.survey.clouds.voxels import cubes, tree_of
from penet.survey.isolation.ground import WIDEST, heights_above_ground
from penet.survey.locating.terrain import LEAST_POINTS, Surface

CLOUD = "cloud"
TILE = 200.0  # metres a side, of which the ground is found at once
REACH = 400.0  # metres around the cameras, within which the ground is wanted
MOST_SAMPLES = 1_000_000  # of a cloud or a raster
LARGEST_WINDOW = 4000  # pixels a side that are read of a raster
TAKE_OFF = 0.1  # of the flying height: the standard deviation of the ground about the level of take-off
_FEET = {"ft": FOOT, "foot": FOOT, "feet": FOOT, "us survey foot": 1200 / 3937}


def of_cloud(space: Occupancy, cameras: list[Camera]) -> Surface | None:
    lowest, tops = _columns(space)
    near = tree_of(_positions(cameras)[:, :2]).query(lowest[:, :2], distance_upper_bound=REACH)[0] < REACH
    return _filtered(CLOUD, lowest[near], tops[near], 0.15, 9)


def of_ties(ties: Floats) -> Surface | None:
    surface = _filtered("matched points", ties, ties[:, 2], 0.3, 9)
    return surface and surface.smoothed(20)


def of_take_off(cameras: list[Camera]) -> Surface | None:
    if not (cameras := [camera for camera in cameras if camera.above_take_off is not None]):
        return None
    heights = np.array([camera.above_take_off for camera in cameras], float)
    points = _positions(cameras) - np.outer(heights, (0, 0, 1))
    sigmas = np.maximum(TAKE_OFF * np.abs(heights), 2)
    return Surface("take-off height", points, points[:, 2], sigmas, 1, is_measured=False, slope=0)


def of_raster(path: Path, cameras: list[Camera], frame: Frame) -> Surface:
    """A terrain or surface model, in the survey's `frame`."""
    places = _lattice(_positions(cameras))
    with open_raster(path) as raster:
        if raster.transform is None or raster.bands > 2:
            raise UserError(f"terrain={path} is no map of heights. Give a georeferenced DTM or DSM of one band.")
        own = parse_frame(raster.crs, path)
        own = own if own.crs else frame.as_declared()
        mapped = convert(np.column_stack([places, np.zeros(len(places))]), frame.in_metres(), own)[:, :2]
        pixels = (mapped - raster.transform[:, 2]) @ np.linalg.inv(raster.transform[:, :2]).T
        inside = ((pixels >= 0) & (pixels < raster.size)).all(1)
        heights = np.zeros(0)
        if inside.any():
            pixels = pixels[inside]
            low = np.maximum(pixels.min(0).astype(int) - 1, 0)
            high = np.minimum(pixels.max(0).astype(int) + 2, raster.size)
            width, height = np.minimum(high - low, LARGEST_WINDOW).tolist()
            window = raster.band([*low.tolist(), *high.tolist()], (width, height))
            within = (pixels - low) * (width, height) / (high - low) - 0.5
            heights = ndimage.map_coordinates(window, within.T[::-1], order=1, mode="nearest")
        unit = _FEET.get((raster.unit or "").casefold()) or (1 if raster.unit else own.scales[2])
    points = np.column_stack([places[inside], heights * unit])[np.abs(heights * unit - 4000) < 5000]  # else no data
    if not len(points):
        raise UserError(f"terrain={path} has no heights within {REACH:.0f} m of the cameras. Check its place and CRS.")
    return Surface("terrain raster", points, points[:, 2], np.full(len(points), 0.7), 4)


def _positions(cameras: list[Camera]) -> Floats:
    return np.array([camera.position for camera in cameras])


def _lattice(positions: Floats) -> Floats:
    """Evenly spaced places in the tiles around the cameras."""
    steps = int(REACH / TILE)
    around = np.mgrid[-steps : steps + 1, -steps : steps + 1].reshape(2, -1).T
    tiles = np.unique((np.floor(positions[:, None, :2] / TILE) + around).reshape(-1, 2), axis=0)
    count = int(np.clip(np.sqrt(MOST_SAMPLES / len(tiles)), 4, TILE / 2))
    within = (np.mgrid[:count, :count].reshape(2, -1).T + 0.5) / count
    return np.asarray(TILE * (tiles[:, None] + within).reshape(-1, 2))


def _columns(space: Occupancy) -> tuple[Floats, Floats]:
    """For each square metre that has points: the middle of its lowest layer of voxels, and its top."""
    corners = space.corners()
    first = np.flatnonzero(np.diff(corners[:, :2], axis=0, prepend=np.nan).any(1))
    last = np.r_[first[1:], len(corners)] - 1
    layers = np.uint64(0x1111111111111111) << np.arange(4, dtype=np.uint64)  # a brick's voxels, by their height
    level = ((space.masks[first, None] & layers) != 0).argmax(1)
    return corners[first] + (0.5, 0.5, 0) + np.outer(level + 0.5, (0, 0, VOXEL)), corners[last, 2] + 1


def _filtered(name: str, points: Floats, tops: Floats, sigma: float, neighbours: int) -> Surface | None:
    """With the ground under each point, so that trees, roofs and stray points are not taken for it."""
    if len(points) < LEAST_POINTS:
        return None
    if len(points) > MOST_SAMPLES:
        first, cell = cubes(points * (1, 1, 0), float(np.sqrt(len(points) / MOST_SAMPLES)))
        lowest, highest = points[first], tops[first]
        np.minimum.at(lowest[:, 2], cell, points[:, 2])
        np.maximum.at(highest, cell, tops)
        points, tops = lowest, highest
    tree, ground = tree_of(points[:, :2]), np.full(len(points), np.nan)
    tiles = np.floor(points[:, :2] / TILE)
    for tile in tiles[cubes(tiles, 1)[0]]:
        near = np.array(tree.query_ball_point((tile + 0.5) * TILE, TILE / 2 + 2 * WIDEST, p=np.inf))
        if len(near) >= LEAST_POINTS:
            own = (tiles[near] == tile).all(1)
            ground[near[own]] = (points[near, 2] - heights_above_ground(points[near])[0])[own]
    if not (known := np.isfinite(ground)).any():
        return None
    points = np.column_stack([points[known, :2], ground[known]])
    return Surface(name, points, tops[known], np.full(len(points), sigma), neighbours)
