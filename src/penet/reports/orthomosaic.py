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
from penet.reports import pictures
from penet.reports.backdrops import of_raster, on_map
from penet.reports.maps import MapObject, MapPage
from penet.reports.pictures import Picture

POINT_SIDE = 48  # pixels that are shown around a point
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
        crs = pyproj.CRS(first.crs) if first.crs else None
        to_metres = _flattening(crs, on_map(first, np.divide([first.size], 2))[0])
    backdrops = []
    for path in maps:
        with open_raster(path) as raster:
            backdrops.append(of_raster(raster, _through(_between(raster.crs, crs), to_metres), 1 / len(maps)))
    shapes = np.array([one.shape for one in objects], object)
    drawn = [replace(one, shape=s) for one, s in zip(objects, shapely.transform(shapes, to_metres), strict=True)]
    outlined = [(name, shapely.transform(shape, to_metres)) for name, shape in zones]
    frame = crs.name if crs and not crs.is_engineering else None
    page = MapPage(title, summary, frame, drawn, backdrops, made_by, zones=outlined)
    count = min(len(objects), pictures.most_pictures(page.room))
    allowance = page.room / max(1, count) - pictures.NOTES_BYTES
    crops: dict[MapObject, list[Picture]] = {}
    for path in maps:
        wanted = [index for index in range(count) if drawn[index] not in crops]
        with open_raster(path) as raster:
            own = shapely.transform(shapes[wanted], _between(crs, raster.crs))
            crops |= {drawn[wanted[index]]: [crop] for index, crop in _crops(raster, path.name, own, allowance)}
    return page.render(crops)


def _between(source: Any, target: Any) -> Move:
    if not source or not target or pyproj.CRS(source) == pyproj.CRS(target):
        return np.asarray
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return lambda plan: np.column_stack(transformer.transform(*plan.T))


def _through(first: Move, second: Move) -> Move:
    return lambda plan: second(first(plan))


def _flattening(crs: pyproj.CRS | None, middle: Floats) -> Move:
    """To metres on the ground about `middle`, with north up. It is linear, so a map's pixels stay under its objects."""
    if crs is None or crs.geodetic_crs is None:
        unit = crs.axis_info[0].unit_conversion_factor if crs else 1
        return lambda plan: (plan - middle) * unit
    step = 1e-5 if crs.is_geographic else 1
    east, north = _between(crs, crs.geodetic_crs)(middle + step * np.array([[0, 0], [1, 0], [0, 1]])).T
    ellipsoid = crs.get_geod()
    assert ellipsoid
    bearings, _, lengths = ellipsoid.inv(east[[0, 0]], north[[0, 0]], east[1:], north[1:])
    if not np.isfinite(lengths).all():  # local coordinates under the name of a CRS
        return lambda plan: plan - middle
    turn = bearings[1] if abs(bearings[1]) < 10 else 0  # a grid's north that is near the true one stands for it
    angles = np.radians(bearings - turn)
    axes = np.column_stack([np.sin(angles), np.cos(angles)]) * lengths[:, None] / step
    return lambda plan: (plan - middle) @ axes


def _crops(raster: Raster, name: str, shapes: np.ndarray, allowance: float) -> Iterator[tuple[int, Picture]]:
    """Of the shapes that lie on this map, from the top down, as its blocks are stored."""
    assert raster.transform is not None
    inverse = np.linalg.inv(raster.transform[:, :2]).T
    corner = raster.transform[:, 2]
    boxes = shapely.bounds(shapely.transform(shapes, lambda plan: (plan - corner) @ inverse))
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
            yield index, Picture(name, view, pictures.encoded(resize(pixels, size), allowance), box)
