"""Marks: the points and polygons by which a user says where the objects are."""

import re
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from penet.core.arrays import Floats
from penet.core.errors import UserError, reading, repeats, some
from penet.geo.frames import Frame, check_datums, convert
from penet.geo.layers import Layer, read_layers
from penet.survey.georeference.reconcile import Reconciled
from penet.survey.labelling.settings import MarkFields

# Fields that widen a point to a rectangle: metres, metres, and degrees from north. `penet locate` writes them.
FOOTPRINT = ("footprint_length", "footprint_width", "footprint_heading")


@dataclass(frozen=True)
class Mark:
    id: int | str
    name: str  # the class
    shape: Any  # a shapely point, polygon or multi-polygon: in the cloud's frame, in metres

    @property
    def is_point(self) -> bool:
        return isinstance(self.shape, shapely.Point)


def read_marks(path: Path, survey: MarkFields, cloud: Reconciled) -> tuple[list[Mark], list[str]]:
    """Every mark in every layer, and notes on how they were read. Marks with no id are numbered."""
    notes = []
    rows: list[tuple[str, Any, Any]] = []
    given: dict[str, list[int | str | None]] = {}
    for layer in read_layers(path, survey.layers):
        names, ids = (_column(layer, survey, setting, path) for setting in ("class_field", "id_field"))
        shapes, swapped = _in_frame(layer, cloud, path)
        if swapped:
            notes.append(f"The marks of {layer.name} fit the cloud only with x and y swapped, and were read so.")
        own = zip(map(_identifier, ids), layer.places, names, _widened(layer, shapes, path), strict=True)
        distinct = {(id_, str(name), shape and shape.wkb): (id_, place, name, shape) for id_, place, name, shape in own}
        rows += [row[1:] for row in distinct.values()]  # a row that was entered twice is one mark
        given[layer.name] = [row[0] for row in distinct.values()]
        if repeated := repeats(id_ for id_ in given[layer.name] if id_ is not None):
            notes.append(f"Several marks of {layer.name} have the id {some(repeated)}. The later got -2 and so on.")
    if not rows:
        raise UserError(f"{path} holds no marks. Add a point or polygon for each object.")
    spelling: dict[str, str] = {}  # "Pole" and "pole" are one class
    marks = []
    for id_, (place, value, shape) in zip(_unique_ids(given), rows, strict=True):
        if (name := _identifier(value)) is None:
            raise UserError(f"{path}, {place}: the field {survey.class_field!r} is empty. Give the mark a class.")
        marks.append(
            Mark(id_, spelling.setdefault(str(name).casefold(), str(name)), _checked(shape, f"{path}, {place}"))
        )
    return marks, notes


def _widened(layer: Layer, shapes: Any, path: Path) -> list[Any]:
    """With room to spare, as the sizes are estimates."""
    widened, columns = list(shapes), [layer.column(name) or [None] * len(shapes) for name in FOOTPRINT]
    for index, cells in enumerate(zip(*columns, strict=True)):
        if isinstance(shapes[index], shapely.Point) and None not in map(_identifier, cells):
            with reading(path, f"marks with numbers in {', '.join(FOOTPRINT)}"):
                length, width, heading = (float(str(cell).replace(",", ".")) for cell in cells)
            across, along = 0.5 * width + 0.6, 0.53 * length + 0.6
            turned = affinity.rotate(shapely.box(-across, -along, across, along), -heading)
            widened[index] = affinity.translate(turned, shapes[index].x, shapes[index].y)
    return widened


def _column(layer: Layer, survey: MarkFields, setting: str, path: Path) -> list[Any]:
    field = getattr(survey, setting)
    if (values := layer.column(field)) is None and (setting, field) != ("id_field", "id"):
        raise UserError(
            f"{path}: the layer {layer.name} has no field {field!r}. Set {setting}= to one of: "
            f"{some(['layer', *layer.fields], 12)}. If the layer holds no marks, name the others with layers=."
        )
    return values or [None] * len(layer.places)


def _unique_ids(layers: dict[str, list[int | str | None]]) -> list[int | str]:
    """Where layers count their marks separately, an id starts with its layer's name. A second 7 becomes 7-2."""
    given = [id_ for ids in layers.values() for id_ in ids]
    if len(layers) > 1 and repeats(id_ for id_ in given if id_ is not None):
        given = [None if id_ is None else f"{name}-{id_}" for name, ids in layers.items() for id_ in ids]
    taken, seen = set(given), set()
    for index, id_ in enumerate(list(given)):
        if id_ is not None and id_ in seen:
            given[index] = next(name for number in count(2) if (name := f"{id_}-{number}") not in taken)
            taken.add(given[index])
        seen.add(id_)
    spare = iter(sorted(set(range(1, len(given) + 1)) - set(given)))
    return [next(spare) if id_ is None else id_ for id_ in given]


def _identifier(value: Any) -> int | str | None:
    """A whole number or text, however the file's format typed it. None if empty."""
    text = "" if value is None or (isinstance(value, float) and np.isnan(value)) else str(value).strip()
    whole = re.fullmatch(r"(0|[1-9]\d*)(\.0)?", text)
    return int(whole[1]) if whole else text or None


def _in_frame(layer: Layer, cloud: Reconciled, path: Path) -> tuple[Any, bool]:
    """The shapes in the cloud's metres, and whether x and y had to be swapped: only if none lay in it as given."""
    shapes, own = shapely.force_2d(layer.shapes), cloud.tiles[0].frame if cloud.tiles else cloud.frame
    if cloud.frame.crs is None and not layer.frame.is_map and not layer.frame_is_assumed:
        raise UserError(
            f"{path} is in longitude and latitude, but neither the cloud nor the cameras state a CRS. "
            "Give the marks in the cloud's own coordinates, or its CRS with cloud_crs=."
        )
    stated = layer.frame.is_stated and not (layer.frame_is_assumed and cloud.frame.crs is None)
    frames = [replace(layer.frame, z_unit=None)] if stated else [own, cloud.frame]
    if layer.frame_is_assumed and (any(own.origin) or own.cartesian):
        frames.append(own)
    if stated:
        first = np.r_[shapely.get_coordinates(shapes)[:1].sum(0), 0]
        check_datums(first, frames[0], cloud.metres, cloud.datum_shift, f"{path} is")
    (x1, y1, _), (x2, y2, _) = cloud.bounds
    readings = [(_converted(shapes, frame, swapped, cloud), swapped) for swapped in (False, True) for frame in frames]
    for placed, swapped in readings:
        inside = shapely.intersects(shapely.box(x1, y1, x2, y2), placed).mean()
        if inside > (0.5 if swapped else 0):
            return placed, swapped
    if not frames[0].is_map and not frames[0].cartesian and (np.abs(shapely.get_coordinates(shapes)) > 360).any():
        raise UserError(f"{path} counts as longitude and latitude, but holds other coordinates. Save it with its CRS.")
    return readings[0]


def _converted(shapes: Any, frame: Frame, swapped: bool, cloud: Reconciled) -> Any:
    def place(plan: Floats) -> Floats:
        points = np.column_stack([plan[:, ::-1] if swapped else plan, np.zeros(len(plan))])
        return np.nan_to_num(convert(points, frame, cloud.metres)[:, :2], nan=np.nan, posinf=1e12, neginf=-1e12)

    return shapely.transform(shapes, place)


def _checked(shape: Any, where: str) -> Any:
    if shape is None or shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise UserError(f"{where}: the mark has no usable position. Place it or remove it.")
    if shape.geom_type.startswith("Multi") and len(shape.geoms) == 1:
        shape = shape.geoms[0]
    if shape.geom_type == "LineString" and shape.is_closed and len(shape.coords) > 3:  # how CAD draws an outline
        shape = shapely.Polygon(shape.coords)
    if shape.geom_type not in ("Point", "Polygon", "MultiPolygon"):
        raise UserError(f"{where}: the mark is a {shape.geom_type}. Mark each object by one point or a polygon.")
    return shape if shape.is_valid else shape.convex_hull  # corners clicked in the wrong order
