"""The report on objects that are given or found on an orthomosaic."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, centres, sides
from penet.core.images import resize
from penet.core.provenance import Provenance
from penet.core.rasters import Raster, open_raster
from penet.geo.frames import parse_frame
from penet.geo.maps import MapGrid
from penet.reports import pictures
from penet.reports.backdrops import of_raster
from penet.reports.maps import MapObject, MapPage
from penet.reports.pictures import Picture

POINT_SIDE = 48  # pixels that are shown around a point
GRID_NORTH = math.cos(math.radians(10))  # a grid's north that is so near the true one stands for it
Move = Callable[[Floats], Floats]  # (N, 2) points of one frame to those of another


def orthomosaic_report(
    title: str,
    maps: Sequence[Path],
    objects: Sequence[MapObject],
    summary: str,
    made_by: Provenance | None,
    zones: Sequence[tuple[str, Any]] = (),
) -> str:
    """The shapes of `objects` and `zones` are in the CRS of the first map."""
    with open_raster(maps[0]) as first:
        crs = first.crs
        grid = _grid(first, maps[0])
    to_metres = _flattening(grid)
    backdrops = []
    for path in maps:
        with open_raster(path) as raster:
            backdrops.append(of_raster(raster, _through(_between(raster.crs, crs), to_metres), 1 / len(maps)))
    shapes = np.array([one.shape for one in objects], object)
    drawn = [replace(one, shape=s) for one, s in zip(objects, shapely.transform(shapes, to_metres), strict=True)]
    outlined = [(name, shapely.transform(shape, to_metres)) for name, shape in zones]
    frame = grid.frame.name if crs else "the map's own frame"
    page = MapPage(title, summary, frame, drawn, backdrops, made_by, zones=outlined)
    count = min(len(objects), pictures.most_pictures(page.room))
    allowance = page.room / max(1, count) - pictures.NOTES_BYTES
    crops: dict[MapObject, list[Picture]] = {}
    for path in maps:
        wanted = [index for index in range(count) if drawn[index] not in crops]
        with open_raster(path) as raster:
            own = shapely.transform(shapes[wanted], _between(crs, raster.crs))
            crops |= {drawn[wanted[index]]: [crop] for index, crop in _crops(raster, path, own, allowance)}
    return page.render(crops)


def _between(source: Any, target: Any) -> Move:
    if not source or not target or pyproj.CRS(source) == pyproj.CRS(target):
        return np.asarray
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return lambda plan: np.column_stack(transformer.transform(*plan.T))


def _through(first: Move, second: Move) -> Move:
    return lambda plan: second(first(plan))


def _grid(raster: Raster, path: Path) -> MapGrid:
    assert raster.transform is not None
    return MapGrid(raster.size, raster.transform, parse_frame(raster.crs, str(path)))


def _flattening(grid: MapGrid) -> Move:
    """To metres on the ground, with north up. It is linear, so a map's pixels stay under its objects."""
    axes = (grid.ground @ np.linalg.inv(grid.transform[:, :2])).T if grid.resolution else np.eye(2)
    east, north = axes[1] / np.hypot(*axes[1])
    if north > GRID_NORTH:
        axes = axes @ np.array([[north, east], [-east, north]])
    return lambda plan: (plan - grid.transform[:, 2]) @ axes


def _crops(raster: Raster, path: Path, shapes: np.ndarray, allowance: float) -> Iterator[tuple[int, Picture]]:
    """Of the shapes that lie on this map, from the top down, as its blocks are stored."""
    boxes = shapely.bounds(_grid(raster, path).to_pixels(shapes))
    middles = centres(boxes)
    inside = np.flatnonzero(((middles >= 0) & (middles < raster.size)).all(1))
    for index in inside[np.argsort(middles[inside, 1])].tolist():
        xyxy = boxes[index]
        window = pictures.window_around(xyxy, raster.size, 12 if sides(xyxy).any() else POINT_SIDE)
        view = pictures.view_of(window)
        size = pictures.affordable(view[2:], pictures.CROP_SIDE, allowance / 2)
        finer = min(view[2:], (2 * size[0], 2 * size[1]), key=math.prod)
        pixels, present = raster.read(window, finer)
        if present.any():
            box = pictures.shapes(Boxes.of(xyxy[None]), "marked", [""])
            yield index, Picture(path.name, view, pictures.encoded(resize(pixels, size), allowance), box)
