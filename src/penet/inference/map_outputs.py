"""What `penet predict` writes only for maps: GIS layers, counts by zone, and the page."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.files import write_text
from penet.core.provenance import Provenance, as_texts
from penet.core.taxonomy import Taxonomy
from penet.formats.gis import DRIVERS, check_formats, write_layer
from penet.geo.zones import Zones
from penet.inference.counting import Counts
from penet.inference.sources.mosaic import Mosaic
from penet.inference.tiles import outlines
from penet.reports.maps import MapObject
from penet.reports.orthomosaic import orthomosaic_report


class MapOutputs:
    """Made before the detection, so that what cannot be written is refused first. All is in the first map's CRS."""

    def __init__(
        self, maps: Sequence[Mosaic], formats: Collection[str], zones: Path | None, zone_field: str | None
    ) -> None:
        self.crs = maps[0].crs
        self._is_on_earth = bool(self.crs) and not pyproj.CRS(self.crs).is_engineering
        self._share_frame = len({bool(source.crs) for source in maps}) == 1
        usual = {"gpkg", "shp", "kml"} if self._is_on_earth else {"gpkg", "shp"}
        self._kinds = (DRIVERS.keys() & set(formats)) | (usual if "auto" in formats else set())
        if (self._kinds or zones) and not self._share_frame:
            raise UserError(
                "Some of the maps name a CRS and others none, so they cannot share a layer. Run them apart."
            )
        if "geojson" in self._kinds and not self.crs:
            raise UserError(
                "The map names no CRS, and GeoJSON is always in WGS 84. Add a .prj file, or use formats=gpkg."
            )
        check_formats(self._kinds, self.crs)
        extents = np.concatenate([outlines(source, np.array([[0.0, 0, *source.size]]), self.crs) for source in maps])
        self.zones = Zones.read(zones, self.crs, extents, zone_field) if zones else None

    def zones_of(self, source: Mosaic, boxes: Boxes) -> list[str]:
        assert self.zones
        return self.zones.of(outlines(source, boxes.xyxy, self.crs))

    def count(self, found: Mapping[Mosaic, Boxes], taxonomy: Taxonomy) -> Counts | None:
        """By zone, with the share of each that the maps cover: a zone that is off them has no objects either."""
        if not self.zones:
            return None
        labels = Boxes.concatenate(list(found.values())).labels
        counts = self.zones.count(_shapes(found, self.crs), labels, taxonomy.names)
        classes = np.compress(taxonomy.scored, taxonomy.names).tolist()
        table = np.array([[own[name] for name in classes] for own in counts.values()])
        mapped = [*self.zones.mapped, None][: len(counts)]
        return Counts("zone", list(counts), classes, table, {"mapped_share": mapped})

    def write(self, found: Mapping[Mosaic, Boxes], taxonomy: Taxonomy, record: Provenance, folder: Path) -> None:
        if not self._share_frame:
            return
        boxes = Boxes.concatenate(list(found.values()))
        shapes = _shapes(found, self.crs)
        fields: dict[str, Any] = {
            "id": np.arange(1, len(boxes) + 1),
            "class": np.take(taxonomy.names, boxes.labels),
            "score": boxes.confidence.round(3),
            "image": np.repeat([source.name for source in found], [len(own) for own in found.values()]),
        }
        if self.zones:
            fields["zone"] = np.array(self.zones.of(shapes), object)
        for kind in self._kinds:
            crs = "EPSG:4326" if kind == "geojson" and self._is_on_earth else self.crs
            own = shapes if crs == self.crs else _shapes(found, crs)
            write_layer(folder / f"detections.{kind}", own, "Polygon", fields, crs, as_texts(record))
        write_text(folder / "report.html", self._page(list(found), shapes, fields, record))

    def _page(self, maps: list[Mosaic], shapes: Any, fields: dict[str, Any], record: Provenance) -> str:
        decimals = 8 if self.crs and pyproj.CRS(self.crs).is_geographic else 2
        x, y = shapely.get_coordinates(shapely.centroid(shapes)).round(decimals).T
        columns = {name: values.tolist() for name, values in (fields | {"x": x, "y": y}).items()}
        objects = []
        for index, shape in enumerate(shapes):
            facts = {name: values[index] for name, values in columns.items()}
            objects.append(MapObject(facts.pop("id"), facts.pop("class"), shape, facts.get("zone", ""), facts))
        title = f"Objects in {maps[0].name if len(maps) == 1 else f'{len(maps)} maps'}"
        summary = f"{len(objects)} objects were detected."
        zones = list(zip(self.zones.names, self.zones.shapes, strict=True)) if self.zones else []
        return orthomosaic_report(title, [source.path for source in maps], objects, summary, record, zones)


def _shapes(found: Mapping[Mosaic, Boxes], crs: str | None) -> Any:
    return np.concatenate([outlines(source, boxes.xyxy, crs) for source, boxes in found.items()])
