"""`penet locate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from pydantic import BeforeValidator

from penet.core.files import write_text
from penet.core.output import OutputFolder
from penet.core.settings import UserPath, between_commas
from penet.core.terminal import console
from penet.formats.gis import write_layer
from penet.formats.tables import to_csv
from penet.geo.frames import WGS84, convert
from penet.reports.inventory import inventory_report
from penet.survey.locating.inventory import FIELDS, Inventory, Locating, take_inventory


class Settings(Locating):
    formats: Annotated[frozenset[Literal["gpkg", "geojson", "csv"]], BeforeValidator(between_commas)]
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    inventory = take_inventory(settings)
    rows = [{"id": index + 1, **inventory.fields(found)} for index, found in enumerate(inventory.objects)]
    columns = {"id": int, **FIELDS}
    if inventory.register is not None:
        columns |= {"status": str, "register_id": str}
        for index, row in enumerate(rows):
            mark = inventory.matches.get(index)
            row |= {"status": inventory.status(index), "register_id": mark and str(mark.id)}
    with out.updating() as scratch:
        for kind in settings.formats:
            _write(scratch / f"objects.{kind}", columns, rows, inventory)
        rejected = [inventory.fields(found) | {"reason": found.rejected} for found in inventory.rejected]
        _write(scratch / "rejected.csv", FIELDS | {"reason": str}, rejected, inventory)
        if inventory.register is not None:
            kinds = {"status": str, "register_id": str, "id": str, "class": str, "x": float, "y": float}
            _write(scratch / "register.csv", kinds, rows + _missing(inventory), inventory)
        write_text(scratch / "report.html", inventory_report(inventory))
    console.print(f"{inventory.summary()}\nObjects and map: {out.path / 'report.html'}")


def _missing(inventory: Inventory) -> list[dict[str, Any]]:
    rows = []
    for mark in inventory.missing:
        x, y = (mark.shape.centroid.coords[0] / inventory.site.frame.scales[:2]).round(3).tolist()
        rows.append({"status": "missing", "register_id": str(mark.id), "id": None, "class": mark.name, "x": x, "y": y})
    return rows


def _write(path: Path, columns: dict[str, type], rows: list[dict[str, Any]], inventory: Inventory) -> None:
    if path.suffix == ".csv":
        return write_text(path, to_csv(columns, ([row[name] for name in columns] for row in rows)))
    frame, points = inventory.site.frame, np.reshape([[row[axis] for axis in "xyz"] for row in rows], (-1, 3))
    frame, points = frame.as_declared(), convert(points, frame, frame.as_declared())
    if path.suffix == ".geojson" and frame.crs and not frame.crs.to_epsg():  # it can name no other CRS
        frame, points = WGS84, convert(points, frame, WGS84)
    fields: dict[str, Any] = {
        name: np.array([row[name] for row in rows], object if kind is str else kind) for name, kind in columns.items()
    }
    crs = None if frame.crs is None else f"EPSG:{code}" if (code := frame.crs.to_epsg()) else frame.crs.to_wkt()
    write_layer(path, shapely.points(points), "Point Z", fields, crs)
