"""A layer's marks as boxes in a map's pixels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints, Mask, Pixels
from penet.core.boxes import Boxes, areas, grown, sides
from penet.core.errors import UserError, some
from penet.core.pixels import whole_pixels
from penet.core.rasters import Raster
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import track
from penet.geo.features import Feature, read_features
from penet.geo.frames import RoughDatum, check_datums, parse_frame
from penet.geo.layers import Layer
from penet.geo.maps import MapGrid, laid_over
from penet.survey.labelling.marks import FOOTPRINT
from penet.survey.labelling.settings import EVERY_CLASS
from penet.survey.labelling.views import LEAST_SHARE
from penet.survey.orthomosaic.settings import MapMarking

SMALLEST = 2  # pixels on a box's long side
LARGEST = 6000
JPEG_NOISE = 2
BAND = 512  # rows of the map whose marks are read together, while GDAL has those rows in memory


@dataclass(frozen=True, eq=False)
class MapMarks:
    grid: MapGrid
    taxonomy: Taxonomy
    features: list[Feature]  # in the map's coordinates
    boxes: Boxes  # whole, also where they pass the map's edge
    reasons: list[str]  # why each gets no label; empty if it gets one
    notes: list[str]

    @property
    def usable(self) -> Mask:
        return np.array([not reason for reason in self.reasons])

    @property
    def pixels(self) -> Floats:
        """The boxes in whole pixels of the map."""
        return whole_pixels(self.boxes.clipped(self.grid.size).xyxy)

    def without(self, which: Mask, reason: str) -> MapMarks:
        return replace(self, reasons=[own or reason * bool(out) for own, out in zip(self.reasons, which, strict=True)])


def read_map_marks(raster: Raster, path: Path, settings: MapMarking) -> MapMarks:
    assert raster.transform is not None
    grid = MapGrid(raster.size, raster.transform, parse_frame(raster.crs, "The orthophoto"))
    features, notes = read_features(path, settings, lambda layer: laid_over(layer, grid.frame, grid.outline, path))
    layers = list(dict.fromkeys(feature.layer for feature in features))
    notes += [note for layer in layers for note in _datum_notes(layer, grid, path)]
    if not grid.frame.is_stated:
        grid = replace(grid, frame=next((layer.frame for layer in layers if layer.frame.is_map), grid.frame))
    if grid.resolution is None:
        raise UserError(f"The orthophoto's coordinates are no place in {grid.frame.name}. Correct its CRS.")
    taxonomy = Taxonomy.flat(sorted({feature.name for feature in features}))
    if unknown := sorted(settings.size.keys() - {EVERY_CLASS, *map(str.casefold, taxonomy.names)}):
        raise UserError(f"size= names {some(unknown)}, but the classes of {path} are {some(list(taxonomy.names), 12)}.")
    if (field := settings.size_field) and field != "size" and all(layer.column(field) is None for layer in layers):
        raise UserError(
            f"{path} has no field {field!r}. Set size_field= to one of: {some(list(layers[0].fields), 12)}."
        )
    from_ground = np.linalg.inv(grid.ground)
    xyxy = shapely.bounds(grid.to_pixels(np.array([feature.shape for feature in features])))
    for index, feature in enumerate(features):
        if isinstance(feature.shape, shapely.Point):
            xyxy[index] = grown(xyxy[index], np.tile(_reach(feature, settings, from_ground), 2))
    labels = np.searchsorted(taxonomy.names, [feature.name for feature in features])
    marks = MapMarks(grid, taxonomy, features, Boxes(xyxy, labels), [""] * len(features), notes)
    marks = marks.without(areas(marks.boxes.clipped(grid.size).xyxy) < LEAST_SHARE * areas(xyxy), "off the map")
    marks = marks.without((sides(xyxy).max(1) < SMALLEST) | (areas(xyxy) < 1), f"under {SMALLEST} pixels across")
    _refuse_huge(marks)
    return marks.without(_on_no_data(raster, marks), "on no data")


def _datum_notes(layer: Layer, grid: MapGrid, path: Path) -> list[str]:
    """A rough change of datum is no fault here: a GIS made the same one to show the map that was drawn on."""
    first = np.r_[shapely.get_coordinates(layer.shapes)[0], 0]
    try:
        check_datums(first, layer.frame, grid.frame, None, f"{path.name} is")
    except RoughDatum as doubt:
        return [f"{doubt.finding} That matters for marks that were measured on site, not for ones drawn on the map."]
    return []


def _reach(point: Feature, settings: MapMarking, from_ground: Floats) -> Floats:
    """Half the width and height of a point's box, in pixels."""
    size = point.number(settings.size_field)  # 0 is what some programs store for an empty field
    length, width, heading = map(point.number, FOOTPRINT)
    if not size and length and width and heading is not None:
        sine = np.sin(np.radians(heading))
        cosine = np.cos(np.radians(heading))
        edges = np.array([[sine, cosine], [cosine, -sine]]) * [length, width]
        return np.asarray(np.abs(from_ground @ edges).sum(1) / 2)
    size = size or settings.size.get(point.name.casefold(), settings.size.get(EVERY_CLASS))
    if not size or size < 0:
        raise UserError(
            f"{point.where}: this {point.name} is a point with no size. Give metres with size=, as in size=4, or set "
            f"size_field= to a field that holds them: {some(list(point.layer.fields), 12)}."
        )
    return np.asarray(np.linalg.norm(from_ground, axis=1) * size / 2)


def _refuse_huge(marks: MapMarks) -> None:
    lengths = sides(marks.boxes.xyxy).max(1)
    is_on_map = areas(marks.pixels) > 0
    for index in np.flatnonzero(is_on_map & (lengths > LARGEST))[:1]:
        raise UserError(
            f"{marks.features[index].where}: the mark is {lengths[index]:.0f} pixels across, and the limit is "
            f"{LARGEST}. Check that sizes are in metres. An outline of the site belongs in area=, not among the marks."
        )


def _on_no_data(raster: Raster, marks: MapMarks) -> Mask:
    boxes = marks.pixels.astype(int)
    around = np.clip(grown(boxes, sides(boxes).max(1, keepdims=True) // 4 + 2), 0, np.tile(raster.size, 2))
    order: Ints = np.lexsort([boxes[:, 0], boxes[:, 1] // BAND])
    absent = np.zeros(len(boxes), bool)
    for index in track(order[marks.usable[order]].tolist(), "Checking marks"):
        pixels, present = raster.read(around[index].tolist())
        absent[index] = (
            is_blank(pixels) or share_of(present, boxes[index] - np.tile(around[index, :2], 2)) < LEAST_SHARE
        )
    return absent


def is_blank(pixels: Pixels) -> bool:
    """All black or all white: the margin of a map that does not declare where it has no data."""
    return bool(pixels.max() <= JPEG_NOISE or pixels.min() >= 255 - JPEG_NOISE)


def share_of(mask: Mask, xyxy: Any) -> float:
    """How much of a box the mask holds."""
    x1, y1, x2, y2 = whole_pixels(xyxy).astype(int)
    return float(mask[y1:y2, x1:x2].mean())
