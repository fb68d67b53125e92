"""Shapes with fields as a GeoPackage, GeoJSON, KML or Shapefile."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from penet.core.errors import UserError
from penet.core.fields import short_name

DRIVERS = {"gpkg": "GPKG", "geojson": "GeoJSON", "kml": "KML", "shp": "ESRI Shapefile"}  # by suffix
_KML_NAME = "placemark_name"


def check_formats(formats: Collection[str], crs: str | pyproj.CRS | None) -> None:
    """Refuse a format that cannot hold shapes in `crs`. Call it before the work that makes them."""
    if "kml" in formats and (not crs or pyproj.CRS(crs).is_engineering):
        raise UserError(
            "KML is always in longitude and latitude, and these coordinates name no CRS that leads there. "
            "State their CRS, or use formats=gpkg or shp."
        )


def write_layer(
    path: Path,
    shapes: Any,
    kind: str,
    fields: Mapping[str, Any],
    crs: str | None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """The suffix picks the format, and `kind` is a geometry type such as "Point". Only KML changes the coordinates.

    A Shapefile is several files side by side, and has no place for `metadata`.
    """
    suffix = path.suffix[1:]
    check_formats([suffix], crs)
    columns = {name: _column(values) for name, values in fields.items()}
    options: dict[str, Any] = {}
    if suffix == "gpkg":
        options = {"dataset_metadata": dict(metadata or {}) or None}
    elif suffix == "geojson" and metadata:
        options = {"layer_options": {"DESCRIPTION": "\n".join(f"{key}: {text}" for key, text in metadata.items())}}
    elif suffix == "kml":
        columns[_KML_NAME] = _captions(columns, len(shapes))
        options = {"dataset_options": {"NameField": _KML_NAME}}
    names = [short_name(name) if suffix == "shp" else name for name in columns]
    try:
        with warnings.catch_warnings(action="ignore"):  # that a local frame has no CRS
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapely.force_2d(shapes) if suffix == "kml" else shapes),  # viewers drape them
                list(columns.values()),
                names,
                driver=DRIVERS.get(suffix),
                geometry_type=kind,
                crs=crs,
                **options,
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"{path.name} could not be written: {error}") from error
    if suffix == "kml" and metadata:
        _describe_kml(path, metadata)


def _column(values: Any) -> Any:
    column = np.asarray(values)
    return column.astype(object) if column.dtype.kind == "U" else column


def _captions(columns: Mapping[str, Any], count: int) -> Any:
    """What a viewer writes beside each shape, as in "car 12"."""
    parts = [columns[name] for name in ("class", "id") if name in columns]
    captions = [" ".join(str(part[row]) for part in parts if part[row] is not None) for row in range(count)]
    return np.array(captions, object)


def _describe_kml(path: Path, metadata: Mapping[str, str]) -> None:
    """GDAL writes no data about the document itself."""
    data = ElementTree.Element("ExtendedData")
    for name, text in metadata.items():
        value = ElementTree.SubElement(ElementTree.SubElement(data, "Data", name=name), "value")
        value.text = "".join(filter(str.isprintable, text))
    start = b'<Document id="root_doc">'
    path.write_bytes(path.read_bytes().replace(start, start + ElementTree.tostring(data), 1))
