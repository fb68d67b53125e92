"""Vector files as layers of shapes with fields: whatever GDAL reads, and tables with coordinate columns."""

import csv
import itertools
import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

from penet.core.errors import UserError, reading, require_path, some
from penet.core.fields import short_name
from penet.geo.frames import WGS84, Frame, parse_frame

# The names of columns with shapes as WKT, or with east and north. The cloud's own coordinates need no transformation.
_COLUMNS: list[tuple[Any, ...]] = [
    ("wkt", Frame()),
    *((*pair, Frame()) for pair in (("x", "y"), ("easting", "northing"), ("east", "north"), ("e", "n"))),
    *((east, north, WGS84) for east in ("longitude", "lon", "long", "lng") for north in ("latitude", "lat")),
    *((name, Frame()) for name in ("geometry", "geom", "the_geom", "wkt_geom")),
]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    shapes: Any  # an array of shapely geometries
    fields: dict[str, list[Any]]
    places: list[str]  # where each shape is in the file, for messages
    frame: Frame
    frame_is_assumed: bool = False  # GeoJSON is WGS 84 by its standard, but may hold a local frame

    def column(self, name: str) -> list[Any] | None:
        """A field in any letter case, or by its name in a Shapefile. Failing that, `layer` is the layer's name."""
        own = [self.name] * len(self.places) if name.lower() == "layer" else None
        fields = {field.lower(): values for field, values in reversed(self.fields.items())}
        return fields.get(name.lower(), fields.get(short_name(name.lower()), own))


def identifier(value: Any) -> int | str | None:
    """A whole number or text, however the file's format typed it. None if empty."""
    text = "" if value is None or (isinstance(value, float) and np.isnan(value)) else str(value).strip()
    whole = re.fullmatch(r"(0|[1-9]\d*)(\.0)?", text)
    return int(whole[1]) if whole else text or None


def as_area(shape: Any) -> Any:
    """The valid polygons that a shape stands for, or None. CAD draws an outline as a closed line."""
    if shape is None or not np.isfinite(shapely.get_coordinates(shape)).all():
        return None
    parts = shapely.get_parts(shapely.get_parts(shape))
    closed = [shapely.Polygon(part.coords) for part in parts[shapely.is_closed(parts)] if len(part.coords) > 3]
    polygons = [*closed, *parts[shapely.get_dimensions(parts) == 2]]
    area = shapely.union_all(shapely.make_valid(np.array(polygons, object), method="structure", keep_collapsed=False))
    return area if area.area else None


def read_layers(path: Path, wanted: str | None = None, setting: str = "objects") -> list[Layer]:
    """Every layer that holds something, or those that `wanted` names between commas."""
    require_path(path, setting)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return [_table(path)]
    with reading(path, "a vector layer", RuntimeError, shapely.errors.ShapelyError), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks; what matters of them is checked after
        names = {name.casefold(): name for name, geometry in pyogrio.list_layers(path) if geometry}
        chosen = [name.strip().casefold() for name in wanted.split(",")] if wanted else list(names)
        if not names.keys() >= set(chosen):
            raise UserError(f"{path} lacks one of layers={wanted}. Choose from: {some(list(names.values()), 12)}.")
        layers = [_layer(path, names[name]) for name in chosen]
    return [layer for layer in layers if layer.places]


def _layer(path: Path, name: str) -> Layer:
    info = pyogrio.read_info(path, layer=name)
    encoding = "UTF-8" if info["driver"] == "ESRI Shapefile" and _names_no_encoding(path, name) else None
    try:
        meta, numbers, shapes, columns = pyogrio.raw.read(path, layer=name, encoding=encoding, return_fids=True)
    except UnicodeDecodeError:
        raise UserError(f"The text in {path} is not UTF-8. Name its encoding in a .cpg file, as in CP1250.") from None
    if info["driver"] == "GeoJSON" and len(json.loads(path.read_bytes()).get("features", ())) > len(numbers):
        raise ValueError('some of its features lack "type": "Feature"')  # GDAL skips those without a word
    fields = {field: column.tolist() for field, column in zip(meta["fields"], columns, strict=True)}
    if info["driver"] == "LIBKML" and any(cell is not None for cell in fields.get("id2", ())):
        fields["id"] = fields.pop("id2")  # GDAL's own `id` is that of the XML element
    if info["fid_column"]:  # a GeoPackage's key may be the marks' id
        fields.setdefault(info["fid_column"], numbers.tolist())
    places = [f"feature {number} of {name}" for number in range(1, len(numbers) + 1)]
    shapes = shapely.from_wkb(shapes, on_invalid="fix")
    is_undefined = re.match(r'\w+\["Undefined (geographic|Cartesian) SRS', meta["crs"] or "")  # a GeoPackage's 0 or -1
    frame = parse_frame(None if is_undefined else meta["crs"], path)
    assumed = info["driver"].startswith("GeoJSON") and not frame.is_map
    return Layer(name, shapes, fields, places, frame, assumed)


def _names_no_encoding(path: Path, name: str) -> bool:
    """Of a Shapefile. GDAL would take its text for Latin-1, but nearly all that are written today are UTF-8."""
    files = {file.name.lower(): file for file in (path if path.is_dir() else path.parent).iterdir()}
    if f"{name.lower()}.cpg" in files or not (table := files.get(f"{name.lower()}.dbf")):
        return False
    with table.open("rb") as file:
        return file.read(30)[29:] == b"\0"  # the code page


def _table(path: Path) -> Layer:
    with reading(path, "a UTF-8 table of marks", csv.Error):
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        start, separator, axes, frame = _find_header(path, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        header = [cell.strip() for cell in next(reader)]
        rows = [(start + reader.line_num, row + [""] * len(header)) for row in reader if "".join(row).strip()]
    for line, row in rows:
        if "".join(row[len(header) :]).strip():
            raise UserError(f"{path}, line {line}: more cells than headers. Quote cells that hold {separator!r}.")
    if len(axes) == 1:
        points = shapely.from_wkt(
            np.array([" ".join(row[axes[0]].split()) for _, row in rows], object), on_invalid="ignore"
        )
    else:
        points = shapely.points(
            np.reshape([_number(path, line, row[axis]) for line, row in rows for axis in axes], (-1, 2))
        )
    fields = {name: [row[index] for _, row in rows] for index, name in enumerate(header)}
    return Layer(path.stem, points, fields, [f"line {line}" for line, _ in rows], frame)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, tuple[int, ...], Frame]:
    """The first line that names coordinate columns, the separator that splits them, their places and their CRS."""
    for (start, line), separator in itertools.product(enumerate(lines[:50]), ",;\t|"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        names = [re.sub(r"[(\[].*", "", cell).strip().lower() for cell in cells]  # as in "X (m)"
        for *wanted, frame in _COLUMNS:
            if set(wanted) <= set(names):
                return start, separator, tuple(map(names.index, wanted)), frame
    raise UserError(f"{path} has no coordinate columns. Name them x and y, longitude and latitude, or WKT.")


def _number(path: Path, line: int, text: str) -> float:
    """Of a comma and a point, the last is the decimal mark."""
    digits = re.sub(r"[\s']|[.,](?=\d{3}[.,])", "", text)
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise UserError(f"{path}, line {line}: the coordinate {text!r} is not a number. Correct it.") from None
