"""Marks: the points and polygons by which a user says where the objects are."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from penet.core.arrays import Floats
from penet.core.errors import UserError, reading
from penet.geo.features import Feature, MarkFields, read_features
from penet.geo.frames import Frame, check_datums, convert
from penet.geo.layers import Layer, identifier
from penet.survey.georeference.reconcile import Reconciled

# Fields that widen a point to a rectangle: metres, metres, and degrees from north. `penet locate` writes them.
FOOTPRINT = ("footprint_length", "footprint_width", "footprint_heading")


@dataclass(frozen=True)
class Mark:
    id: int | str
    name: str  # the class
    shape: Any  # a shapely point, polygon or multi-polygon: in the cloud's frame, in metres
    feature: Feature | None = field(default=None, compare=False)  # its row, with any other fields

    @property
    def is_point(self) -> bool:
        return isinstance(self.shape, shapely.Point)


def read_marks(path: Path, fields: MarkFields, cloud: Reconciled) -> tuple[list[Mark], list[str]]:
    """Every mark in every layer, and notes on how they were read. Marks with no id are numbered."""
    notes = []

    def placed(layer: Layer) -> list[Any]:
        shapes, swapped = _in_frame(layer, cloud, path)
        if swapped:
            notes.append(f"The marks of {layer.name} fit the cloud only with x and y swapped, and were read so.")
        return _widened(layer, shapes, path)

    features, more = read_features(path, fields, placed)
    return [Mark(feature.id, feature.name, feature.shape, feature) for feature in features], notes + more


def _widened(layer: Layer, shapes: Any, path: Path) -> list[Any]:
    """With room to spare, as the sizes are estimates."""
    widened, columns = list(shapes), [layer.column(name) or [None] * len(shapes) for name in FOOTPRINT]
    for index, cells in enumerate(zip(*columns, strict=True)):
        if isinstance(shapes[index], shapely.Point) and None not in map(identifier, cells):
            with reading(path, f"marks with numbers in {', '.join(FOOTPRINT)}"):
                length, width, heading = (float(str(cell).replace(",", ".")) for cell in cells)
            across, along = 0.5 * width + 0.6, 0.53 * length + 0.6
            turned = affinity.rotate(shapely.box(-across, -along, across, along), -heading)
            widened[index] = affinity.translate(turned, shapes[index].x, shapes[index].y)
    return widened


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
