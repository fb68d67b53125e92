"""`penet locate`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
import shapely
from pydantic import BeforeValidator

from penet.core.errors import require_path
from penet.core.files import write_text
from penet.core.output import OutputFolder
from penet.core.provenance import as_texts, provenance, write_provenance
from penet.core.settings import UserPath, between_commas
from penet.core.terminal import console
from penet.formats.gis import check_formats, write_layer
from penet.formats.tables import to_csv
from penet.geo.frames import WGS84, Frame, convert
from penet.reports.inventory import inventory_report
from penet.survey.cameras import colmap
from penet.survey.labelling.marks import Mark
from penet.survey.locating.inventory import FIELDS, Inventory, Locating, take_inventory

Format = Literal["gpkg", "geojson", "csv", "kml", "shp"]


class Settings(Locating):
    orthophoto: UserPath | None
    formats: Annotated[frozenset[Format], BeforeValidator(between_commas)]
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    if settings.orthophoto:
        require_path(settings.orthophoto, "orthophoto")
    inventory = take_inventory(settings)
    frame = inventory.site.frame
    formats = settings.formats or {kind for kind in get_args(Format) if frame.crs or kind != "kml"}
    check_formats(formats, frame.crs)
    record = provenance("locate", settings, inventory.provenance)
    report = inventory_report(inventory, settings.orthophoto, record)
    rows = [{"id": index + 1, **inventory.fields(found)} for index, found in enumerate(inventory.objects)]
    columns = {"id": int, **FIELDS}
    if inventory.register is not None:
        columns |= {"status": str, "register_id": str}
        for index, row in enumerate(rows):
            mark = inventory.matches.get(index)
            row |= {"status": inventory.status(index), "register_id": mark and str(mark.id)}
    with out.updating() as scratch:
        for kind in formats - {"csv"}:
            _write_layer(scratch / f"objects.{kind}", columns, rows, frame, as_texts(record))
        if "csv" in formats:
            _write_table(scratch / "objects.csv", columns, rows)
        rejected = [inventory.fields(found) | {"reason": found.rejected} for found in inventory.rejected]
        _write_table(scratch / "rejected.csv", [*FIELDS, "reason"], rejected)
        if inventory.register is not None:
            missing = [_listed(mark, "missing", frame) for mark in inventory.missing]
            unsought = [_listed(mark, "not searched for", frame) for mark in inventory.unsought]
            names = "status", "register_id", "id", "class", "x", "y"
            _write_table(scratch / "register.csv", names, rows + missing + unsought)
        if inventory.site.photos:
            colmap.write(scratch / "cameras", inventory.cameras, inventory.ties, frame)
        if inventory.site.photos or inventory.left_out:
            write_text(scratch / "photos.csv", to_csv(("photo", "pose"), _poses(inventory)))
        write_provenance(scratch, record)
        write_text(scratch / "report.html", report)
    console.print(f"{inventory.summary()}\nObjects and map: {out.path / 'report.html'}")


def _poses(inventory: Inventory) -> list[tuple[str, str]]:
    poses = [(camera.photo, "tags only" if camera.guess else "matched") for camera in inventory.cameras]
    return sorted(poses + [(name, "none") for name in inventory.left_out])


def _listed(mark: Mark, status: str, frame: Frame) -> dict[str, Any]:
    x, y = (mark.shape.centroid.coords[0] / frame.scales[:2]).round(3).tolist()
    return {"status": status, "register_id": str(mark.id), "id": None, "class": mark.name, "x": x, "y": y}


def _write_table(path: Path, names: Collection[str], rows: list[dict[str, Any]]) -> None:
    write_text(path, to_csv(names, ([row[name] for name in names] for row in rows)))


def _write_layer(
    path: Path, columns: dict[str, type], rows: list[dict[str, Any]], frame: Frame, metadata: dict[str, str]
) -> None:
    points = np.reshape([[row[axis] for axis in "xyz"] for row in rows], (-1, 3))
    frame, points = frame.as_declared(), convert(points, frame, frame.as_declared())
    if path.suffix == ".geojson" and frame.crs and not frame.crs.to_epsg():  # it can name no other CRS
        frame, points = WGS84, convert(points, frame, WGS84)
    fields: dict[str, Any] = {
        name: np.array([row[name] for row in rows], object if kind is str else kind) for name, kind in columns.items()
    }
    crs = None if frame.crs is None else f"EPSG:{code}" if (code := frame.crs.to_epsg()) else frame.crs.to_wkt()
    write_layer(path, shapely.points(points), "Point Z", fields, crs, metadata)
