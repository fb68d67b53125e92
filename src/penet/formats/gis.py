"""Shapes with fields as a GeoPackage or GeoJSON file."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely


def write_layer(path: Path, shapes: Any, kind: str, fields: Mapping[str, Any], crs: str | None) -> None:
    """The suffix picks the format, and `kind` is a geometry type such as "Point". Coordinates stay as they are."""
    columns = [np.asarray(values) for values in fields.values()]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    try:
        with warnings.catch_warnings(action="ignore"):  # that a local frame has no CRS
            pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), geometry_type=kind, crs=crs)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"{path.name} could not be written: {error}") from error
