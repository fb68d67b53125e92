"""A survey from above: its orthophoto, or else its photos laid over the ground, or else its cloud's relief."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from penet.core import cache
from penet.core.arrays import Floats, Mask, Pixels
from penet.core.boxes import bounds, grown, intersection
from penet.core.errors import UserError, require_path
from penet.core.images import read_image, resize, size_of, zoomed
from penet.core.parallel import threaded_map, workers
from penet.geo.frames import Frame, convert, parse_frame
from penet.reports.backdrops import LONGEST, Backdrop, of_raster
from penet.reports.relief import Grid, Relief
from penet.survey.cameras.camera import Camera
from penet.survey.clouds.occupancy import Occupancy

REACH = 300.0  # metres around the cameras in which the cloud is drawn
MOST_PIXELS = 2_500_000
CELL = 8  # pixels a side that are projected as one
FLATTEST = math.cos(math.radians(68))  # a ray further from the vertical smears the ground
# The pixels of photos that may be decoded: few where there is a cloud, whose relief can stand in.
BUDGET = {True: 120e6, False: 3000e6}
MOST_PHOTOS = 150


def survey_backdrops(
    photos: Mapping[Camera, Path], frame: Frame, space: Occupancy | None, feet: Floats, orthophoto: Path | None
) -> list[Backdrop]:
    """All is in the metres of `frame`. With no cloud, `feet` are (N, 3) points on the ground."""
    site = grown(bounds(np.array([camera.position[:2] for camera in photos])), REACH)
    if orthophoto:
        backdrop = _of_orthophoto(orthophoto, frame)
        if not intersection(site, grown(np.tile(backdrop.middle, 2), math.hypot(*backdrop.size) / 2)) > 0:
            raise UserError(f"orthophoto={orthophoto} lies far from the cameras. Check its area and its CRS.")
        return [backdrop]
    near = space and space.within(site)
    photos = {camera: path for camera, path in photos.items() if path.is_file()}
    ground = (near.origin, near.keys, near.masks) if near else (feet,)
    poses = (part for camera, path in photos.items() for part in (path, camera.lens, camera.position, camera.rotation))
    key = cache.key("top view", *ground, *poses)
    content = cache.remember(key, lambda: json.dumps(_top_view(photos, near, feet)).encode())
    return [Backdrop(*fields) for fields in json.loads(content)]


def _of_orthophoto(path: Path, frame: Frame) -> Backdrop:
    """One that names no CRS shares the survey's."""
    from penet.core.rasters import open_raster  # GDAL is slow to import

    require_path(path, "orthophoto")
    with open_raster(path) as raster:
        if raster.transform is None:
            raise UserError(f"orthophoto={path} is no map. It needs a georeference or a world file.")
        own = parse_frame(raster.crs, str(path))
        source = own if own.is_stated else frame
        return of_raster(raster, lambda plan: convert(np.pad(plan, ((0, 0), (0, 1))), source, frame.in_metres())[:, :2])


def _top_view(photos: Mapping[Camera, Path], space: Occupancy | None, feet: Floats) -> list[Backdrop]:
    relief = Relief.of_cloud(space) if space else _between(feet, list(photos))
    if relief is None:
        return []
    layers = [Backdrop.of(relief.shaded(), relief.present, relief.grid.corners, 0.3)] if space else []
    if chosen := _covering(list(photos), relief, bool(space)):
        pixels, present = _draped({camera: photos[camera] for camera in chosen}, relief)
        layers.append(Backdrop.of(pixels, present, relief.grid.corners, 0.7))
    return layers


def _between(feet: Floats, cameras: list[Camera]) -> Relief | None:
    """A smooth ground through the objects' feet, as far as the photos show it."""
    if not len(feet):
        return None
    level = np.median(feet[:, 2])
    seen = [np.zeros((0, 2))]
    for camera in cameras:
        pixels = np.mgrid[:5, :5].reshape(2, -1).T / 4 * camera.lens.size
        rays = np.column_stack([camera.lens.pinhole().undistort(pixels), np.ones(len(pixels))]) @ camera.rotation
        rays = rays[-rays[:, 2] > FLATTEST * np.linalg.norm(rays, axis=1)]
        seen.append(camera.position[:2] + rays[:, :2] * min(0, level - camera.position[2]) / rays[:, 2:])
    if not len(plan := np.vstack(seen)):
        return None
    rough = Relief.of(feet, Grid.around(plan).divided(1, 40_000))
    heights = cv2.GaussianBlur(rough.heights, (0, 0), max(1, 8 / rough.grid.step))
    return Relief(rough.grid, np.asarray(heights), np.ones_like(rough.present))


def _merits(camera: Camera, points: Floats) -> Floats:
    """High for the points that it sees from near and above, and 0 for those that it does not show."""
    lines = camera.position - points
    distances = np.sqrt(np.einsum("ij,ij->i", lines, lines)) + 1e-6
    steep = np.flatnonzero(lines[:, 2] > FLATTEST * distances)
    shown = steep[camera.in_frame(camera.project(points[steep])[0])]
    merits = np.zeros(len(points), np.float32)
    merits[shown] = lines[shown, 2] / distances[shown] ** 2
    return merits


def _covering(cameras: list[Camera], relief: Relief, has_cloud: bool) -> list[Camera]:
    """The few that show the site best. None, if they would leave holes that the cloud does not."""
    points, present = _surface(relief, relief.grid.divided(0, 1500))
    points = points[present]
    merits = np.reshape([_merits(camera, points) for camera in cameras], (len(cameras), len(points)))
    merits = merits[:, merits.any(0)]
    if not merits.size:
        return []
    merits /= merits.max(0)
    best = np.zeros(merits.shape[1], np.float32)
    chosen: list[Camera] = []
    while len(chosen) < MOST_PHOTOS and sum(math.prod(camera.lens.size) for camera in chosen) < BUDGET[has_cloud]:
        gains = (merits - best).clip(0).sum(1)
        if chosen and gains.max() < 0.002 * len(best):
            break
        chosen.append(cameras[gains.argmax()])
        best = np.maximum(best, merits[gains.argmax()])
    return chosen if not has_cloud or (best > 0).mean() > 0.9 else []


def _surface(relief: Relief, grid: Grid) -> tuple[Floats, Mask]:
    """(rows, columns, 3) points of the relief on another grid of the same extent, and where it has data."""
    heights = cv2.GaussianBlur(relief.heights, (0, 0), max(0.5, 0.7 / relief.grid.step))
    present = cv2.resize(relief.present.view(np.uint8), grid.size, interpolation=cv2.INTER_NEAREST)
    return np.dstack([grid.middles(), cv2.resize(heights, grid.size)]), present > 0


def _draped(photos: Mapping[Camera, Path], relief: Relief) -> tuple[Pixels, Mask]:
    """Each cell is taken from the photo that shows it best, and blended with its neighbours at the seams."""
    level = np.median(relief.heights)
    finest = float(np.median([abs(camera.position[2] - level) / camera.lens.focal[0] for camera in photos]))
    grid = relief.grid.divided(CELL * finest, MOST_PIXELS // CELL**2, LONGEST // CELL)
    points = _surface(relief, grid)[0]
    best = np.zeros(points.shape[:2], np.float32)
    owners = np.full(best.shape, -1)
    cameras = list(photos)
    for index, camera in enumerate(cameras):
        merits = _merits(camera, points.reshape(-1, 3)).reshape(best.shape)
        owners[merits > best] = index
        best = np.maximum(best, merits)

    def patch(index: int) -> tuple[tuple[slice, slice], Floats] | None:
        weights = cv2.blur((owners == index).astype(np.float32), (3, 3))
        x, y, width, height = cv2.boundingRect((weights > 1e-3).view(np.uint8))
        cells = np.s_[y : y + height, x : x + width]
        where = np.s_[CELL * y : CELL * (y + height), CELL * x : CELL * (x + width)]
        camera = cameras[index]
        warped = _warped(camera, photos[camera], points[cells], weights[cells], grid.step / CELL)
        return None if warped is None else (where, warped)

    total = np.zeros((*np.multiply(best.shape, CELL), 4), np.float32)
    for where, warped in filter(None, threaded_map(patch, np.unique(owners[owners >= 0]).tolist(), workers())):
        total[where] += warped
    return cv2.convertScaleAbs(total[..., :3] / total[..., 3:].clip(1e-6)), total[..., 3] > 0.3


def _warped(camera: Camera, path: Path, points: Floats, weights: Floats, step: float) -> Floats | None:
    """The photo at `points`, `CELL` times as fine and `step` metres a pixel: RGB by its weight, and the weight."""
    distance = np.linalg.norm(points[weights > 1e-3] - camera.position, axis=1).mean()
    size = zoomed(camera.lens.size, min(1, distance / camera.lens.focal[0] / step))
    try:
        photo = read_image(path, zoomed(size, 0.7))
    except UserError:
        return None
    if photo[::8, ::8].std((0, 1)).max() < 2:  # a blank photo would only hide the cloud
        return None
    photo = resize(photo, min(size, size_of(photo)))
    places = camera.project(points.reshape(-1, 3))[0] * np.divide(size_of(photo), camera.lens.size) - 0.5
    places = np.nan_to_num(places, nan=-1e4).astype(np.float32).reshape(*weights.shape, 2)
    places, weights = (
        np.asarray(cv2.resize(values, None, fx=CELL, fy=CELL), np.float32) for values in (places, weights)
    )
    warped = cv2.remap(cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA), places[..., 0], places[..., 1], cv2.INTER_LINEAR)
    weights *= warped[..., 3] == 255
    warped[..., 3] = 1
    return np.asarray(warped * weights[..., None])
