"""Marks: the points and polygons by which a user says where the objects are."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer

from penet.core.errors import UserError, repeats, some
from penet.survey.layers import Layer, read_layers


@dataclass(frozen=True)
class Mark:
    id: int | str
    name: str  # the class
    shape: Any  # a shapely point, polygon or multi-polygon: in the cloud's frame, in metres

    @property
    def is_point(self) -> bool:
        return isinstance(self.shape, shapely.Point)


def read_marks(path: Path, frame: CRS | None, class_field: str, id_field: str) -> list[Mark]:
    """Every mark in every layer. Marks with no id are numbered."""
    rows: list[tuple[str, Any, Any, Any]] = []
    for layer in read_layers(path):
        names, ids = layer.column(class_field), layer.column(id_field)
        if names is None or (ids is None and id_field != "id"):
            setting, field = ("class_field", class_field) if names is None else ("id_field", id_field)
            raise UserError(f"{path} has no field {field!r}. Set {setting}= to one of: {some(list(layer.fields), 12)}.")
        shapes = _in_frame(layer, frame, path)
        rows += zip(layer.places, ids or [None] * len(names), names, shapes, strict=True)
    if not rows:
        raise UserError(f"{path} holds no marks. Add a point or polygon for each object.")
    given = [_identifier(row[1]) for row in rows]
    if repeated := repeats(id_ for id_ in given if id_ is not None):
        raise UserError(f"{path} uses {id_field} {some(repeated)} for more than one mark. Make each unique.")
    spare = iter(sorted(set(range(1, len(rows) + 1)) - set(given)))
    spelling: dict[str, str] = {}  # "Pole" and "pole" are one class
    marks = []
    for id_, (place, _, value, shape) in zip(given, rows, strict=True):
        if (name := _identifier(value)) is None:
            raise UserError(f"{path}, {place}: the field {class_field!r} is empty. Give the mark a class.")
        name = spelling.setdefault(str(name).casefold(), str(name))
        marks.append(Mark(next(spare) if id_ is None else id_, name, _checked(shape, f"{path}, {place}")))
    return marks


def _identifier(value: Any) -> int | str | None:
    """A whole number or text, however the file's format typed it. None if empty."""
    text = "" if value is None or (isinstance(value, float) and np.isnan(value)) else str(value).strip()
    whole = re.fullmatch(r"(0|[1-9]\d*)(\.0)?", text)
    return int(whole[1]) if whole else text or None


def _in_frame(layer: Layer, frame: CRS | None, path: Path) -> Any:
    shapes = shapely.force_2d(layer.shapes)
    if frame is None and layer.crs is not None and layer.crs.is_geographic and not layer.crs_is_assumed:
        raise UserError(
            f"{path} is in longitude and latitude, but neither the cloud nor the cameras state a CRS. "
            "Give the marks in the cloud's own coordinates, or export the cloud with its CRS."
        )
    if frame is None or layer.crs is None:
        return shapes
    if layer.crs.is_geographic and (np.abs(shapely.get_coordinates(shapes)) > (360, 90)).any():
        raise UserError(f"{path} counts as longitude and latitude, but holds other coordinates. Save it with its CRS.")
    transformer = Transformer.from_crs(layer.crs.to_2d(), frame.to_2d(), always_xy=True)
    return shapely.transform(shapes, transformer.transform, interleaved=False)


def _checked(shape: Any, where: str) -> Any:
    if shape is None or shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise UserError(f"{where}: the mark has no usable position. Place it or remove it.")
    if shape.geom_type.startswith("Multi") and len(shape.geoms) == 1:
        shape = shape.geoms[0]
    if shape.geom_type not in ("Point", "Polygon", "MultiPolygon"):
        raise UserError(f"{where}: the mark is a {shape.geom_type}. Mark each object by one point or a polygon.")
    return shape if shape.is_valid else shape.convex_hull  # corners clicked in the wrong order
