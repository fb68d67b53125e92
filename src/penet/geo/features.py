"""The objects that a vector file marks, each with an id of its own, a class and a usable shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from penet.core.errors import UserError, repeats, some
from penet.core.settings import Frozen
from penet.geo.layers import Layer, identifier, read_layers


class MarkFields(Frozen):
    class_field: str
    id_field: str
    layers: str | None


@dataclass(frozen=True, eq=False)
class Feature:
    id: int | str
    name: str  # the class
    shape: Any  # a shapely point, polygon or multi-polygon
    layer: Layer
    row: int
    where: str  # its file and its place there, for messages

    def number(self, field: str | None) -> float | None:
        """None if the field is absent or empty. It may have a decimal comma, and end in m for metres."""
        column = self.layer.column(field) if field else None
        if column is None or (value := identifier(column[self.row])) is None:
            return None
        try:
            number = float(str(value).removesuffix("m").replace(",", "."))
        except ValueError:
            number = np.nan
        if not np.isfinite(number):
            raise UserError(f"{self.where}: {value!r} in the field {field!r} is not a number. Correct it.")
        return number


def read_features(
    path: Path, fields: MarkFields, placed: Callable[[Layer], Sequence[Any]]
) -> tuple[list[Feature], list[str]]:
    """Those of every layer, and notes on how they were read. `placed` gives a layer's shapes in the wanted frame."""
    notes = []
    rows: list[tuple[Layer, int, Any, Any]] = []
    given: dict[str, list[int | str | None]] = {}
    for layer in read_layers(path, fields.layers):
        names = _column(layer, fields, "class_field", path)
        ids = list(map(identifier, _column(layer, fields, "id_field", path)))
        shapes = placed(layer)
        keys = zip(ids, map(str, names), shapely.to_wkb(shapes), strict=True)
        distinct = {key: row for row, key in enumerate(keys)}.values()  # a row that was entered twice is one mark
        rows += [(layer, row, names[row], shapes[row]) for row in distinct]
        given[layer.name] = [ids[row] for row in distinct]
        if repeated := repeats(id_ for id_ in given[layer.name] if id_ is not None):
            notes.append(f"Several marks of {layer.name} have the id {some(repeated)}. The later got -2 and so on.")
    if not rows:
        raise UserError(f"{path} holds no marks. Add a point or polygon for each object.")
    spelling: dict[str, str] = {}  # "Pole" and "pole" are one class
    features = []
    for id_, (layer, row, value, shape) in zip(_unique_ids(given), rows, strict=True):
        where = f"{path}, {layer.places[row]}"
        if (name := identifier(value)) is None:
            raise UserError(f"{where}: the field {fields.class_field!r} is empty. Give the mark a class.")
        name = spelling.setdefault(str(name).casefold(), str(name))
        features.append(Feature(id_, name, _checked(shape, where), layer, row, where))
    return features, notes


def _column(layer: Layer, fields: MarkFields, setting: str, path: Path) -> list[Any]:
    field = getattr(fields, setting)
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
