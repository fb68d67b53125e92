"""Zones: the polygons of a layer, by which a map's objects are counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Ints
from penet.core.errors import UserError, some
from penet.geo.frames import parse_frame
from penet.geo.layers import Layer, as_area, identifier, read_layers
from penet.geo.maps import laid_over

OUTSIDE = "(no zone)"
NAME_FIELDS = ("zone", "name", "id")
SLIVER = 1e-3  # of the smaller one; zones that share less only border on each other


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[str]  # polygons of one name are one zone
    shapes: Any  # in the maps' coordinates
    mapped: list[float]  # the share of each that is within the maps' edges

    @classmethod
    def read(cls, path: Path, crs: str | None, outlines: Any, field: str | None = None) -> Zones:
        """For maps with these `outlines`, in `crs`. `field` names the zones; by default a likely one does."""
        outline = shapely.union_all(outlines)
        parts: dict[str, list[Any]] = {}
        number = 0
        for layer in read_layers(path, setting="zones"):
            areas = [as_area(shape) for shape in laid_over(layer, parse_frame(crs, "The map"), outline, path)]
            if any(areas):  # a project's file may have layers of points and lines too
                for area, name in zip(areas, _names(layer, field, path), strict=True):
                    number += 1
                    if area:
                        parts.setdefault(f"zone {number}" if name is None else str(name), []).append(area)
        if not parts:
            raise UserError(f"zones={path} holds no polygons in the map's part of the world. Draw one for each zone.")
        shapes = np.array([shapely.union_all(own) for own in parts.values()])
        mapped = shapely.area(shapely.intersection(shapes, outline)) / shapely.area(shapes)
        if not mapped.any():
            raise UserError(f"No zone of zones={path} is on the map. Check the CRS of each.")
        return cls(list(parts), shapes, mapped.round(3).tolist())

    def members(self, objects: Any) -> tuple[Ints, Ints]:
        """Pairs of an object and a zone that its middle is in. On a border between zones, it is in the first."""
        middles = shapely.centroid(objects)
        tree = shapely.STRtree(middles)
        zone, inside = tree.query(self.shapes, "intersects")
        order = np.lexsort([zone, inside])
        zone = zone[order]
        inside = inside[order]
        later = np.flatnonzero(inside[1:] == inside[:-1]) + 1
        pairs, which = np.unique(np.column_stack([zone[later - 1], zone[later]]), axis=0, return_inverse=True)
        first, second = self.shapes[pairs.T]
        least = np.minimum(shapely.area(first), shapely.area(second))
        are_neighbours = shapely.area(shapely.intersection(first, second)) < SLIVER * least
        doubles = later[are_neighbours[which.ravel()]]
        return np.delete(inside, doubles), np.delete(zone, doubles)

    def of(self, objects: Any) -> list[str]:
        """The zone of each object: empty if it has none, and between semicolons where zones overlap."""
        names: list[list[str]] = [[] for _ in objects]
        for index, zone in zip(*self.members(objects), strict=True):
            names[index].append(self.names[zone])
        return ["; ".join(own) for own in names]

    def count(self, objects: Any, labels: Ints, classes: Sequence[str]) -> dict[str, dict[str, int]]:
        """By zone and class. Every zone is listed, and `OUTSIDE` last if any object is in none."""
        inside, zone = self.members(objects)
        table = np.zeros((len(self.names) + 1, len(classes)), int)
        np.add.at(table, (zone, labels[inside]), 1)
        np.add.at(table[-1], np.delete(labels, inside), 1)
        names = self.names + [OUTSIDE] * bool(table[-1].any())
        return {name: dict(zip(classes, row, strict=True)) for name, row in zip(names, table.tolist(), strict=False)}


def _names(layer: Layer, field: str | None, path: Path) -> list[int | str | None]:
    if field:
        if (column := layer.column(field)) is None:
            raise UserError(
                f"zones={path}: the layer {layer.name} has no field {field!r}. Set zone_field= to one of: "
                f"{some(['layer', *layer.fields], 12)}."
            )
        return list(map(identifier, column))
    # Failing the usual names, any text that tells the zones apart is better than their numbers.
    texts = [own for own in layer.fields.values() if all(isinstance(value, str) for value in own)]
    distinct = [own for own in texts if len(set(own)) == len(own) and max(map(len, own)) < 40]
    usual = [layer.column(name) or [] for name in NAME_FIELDS]
    columns = (list(map(identifier, own)) for own in (*usual[:-1], *distinct, usual[-1]))
    return next((own for own in columns if any(name is not None for name in own)), [None] * len(layer.places))
