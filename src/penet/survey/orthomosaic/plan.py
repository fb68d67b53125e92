"""All that follows from a map and its layer before any tile is cut. Labelling and scoring share it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Ints
from penet.core.boxes import Boxes, centres
from penet.core.errors import UserError, require_path
from penet.core.labelled import LabelledImage
from penet.core.rasters import open_raster
from penet.survey.orthomosaic.area import read_area, surroundings, with_boxes
from penet.survey.orthomosaic.division import PARTS, Division, divide
from penet.survey.orthomosaic.marks import MapMarks, read_map_marks
from penet.survey.orthomosaic.settings import MapMarking
from penet.survey.orthomosaic.windows import lay_out, tile_side

NO_PART = -1
LONGEST_SIDE = 2_000_000  # pixels of a map
MOST_TILES = 200_000


@dataclass(frozen=True, eq=False)
class Plan:
    path: Path  # of the map
    marks: MapMarks
    area: Any  # of interest, in pixels
    division: Division  # of the usable marks
    side: int  # of a tile

    @classmethod
    def make(cls, orthophoto: Path, objects: Path, settings: MapMarking, shares: tuple[float, float]) -> Plan:
        """`shares` are those of val and test."""
        require_path(orthophoto, "orthophoto")
        with open_raster(orthophoto) as raster:
            if raster.transform is None:
                raise UserError(f"orthophoto={orthophoto} is no map. It needs a georeference or a world file.")
            if max(raster.size) > LONGEST_SIDE:
                raise UserError(f"orthophoto={orthophoto} has a side of over {LONGEST_SIDE} pixels. Cut it in parts.")
            marks = read_map_marks(raster, objects, settings)
        whole = shapely.box(0, 0, *marks.grid.size)
        area = whole
        if isinstance(settings.area, Path):
            area = read_area(settings.area, marks.grid)
            marks = marks.without(~shapely.intersects_xy(area, *centres(marks.pixels).T), "outside the area")
        if not marks.usable.any():
            raise UserError(
                f"No mark of {objects} can be labelled on {orthophoto}: {tally(marks.reasons)}. "
                "Check that they are of one site, and the CRS of each."
            )
        xyxy = marks.pixels[marks.usable]
        area = shapely.intersection(surroundings(xyxy), whole) if settings.area == "auto" else with_boxes(area, xyxy)
        side = tile_side(xyxy, settings.tile)
        if area.envelope.area > MOST_TILES * side**2:
            raise UserError(f"The area spans more than {MOST_TILES} tiles. Set a larger tile= or a smaller area=.")
        division = divide(xyxy, marks.boxes.labels[marks.usable], marks.grid.size, *shares)
        return cls(orthophoto, marks, area, division, side)

    @cached_property
    def parts(self) -> Ints:
        """Of every mark: an index into `PARTS`, or `NO_PART` for one with no label."""
        parts = np.full(len(self.marks.features), NO_PART)
        parts[self.marks.usable] = self.division.parts
        return parts

    @cached_property
    def regions(self) -> dict[str, Any]:
        """The area of interest in each part that has objects."""
        strips = {PARTS[part]: self.division.strips[part] for part in np.unique(self.division.parts)}
        return {name: _polygons(shapely.intersection(self.area, shapely.box(*box))) for name, box in strips.items()}

    def tiles(self, folder: Path) -> list[LabelledImage]:
        """With no boxes yet."""
        windows, parts = lay_out(self.marks.pixels[self.marks.usable], self.division, self.area, self.side)
        return tiles_at(windows, [PARTS[part] for part in parts], self.path, folder)


def tiles_at(windows: Floats, splits: list[str], path: Path, folder: Path) -> list[LabelledImage]:
    """Each is named after the map and its corner there."""
    tiles: list[LabelledImage] = []
    uses = Counter[str]()
    for (x1, y1, x2, y2), split in zip(windows.astype(int).tolist(), splits, strict=True):
        stem = f"{path.stem.lstrip('.')[:40]}_{x1:06d}_{y1:06d}"
        uses[stem] += 1
        name = f"{stem}_{uses[stem]}.jpg" if uses[stem] > 1 else f"{stem}.jpg"
        size = (x2 - x1, y2 - y1)
        tiles.append(
            LabelledImage(len(tiles) + 1, name, folder / name, size, Boxes.empty(), split=split, corner=(x1, y1))
        )
    return tiles


def tally(reasons: list[str]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in Counter(filter(None, reasons)).most_common())


def _polygons(shape: Any) -> Any:
    """Without the lines at which two shapes only touch."""
    parts = shapely.get_parts(shape)
    return shapely.multipolygons(parts[shapely.area(parts) > 0])
