"""The report of a map's label set, and the files by which to check it in a GIS."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from penet.core.files import write_text
from penet.core.provenance import Provenance, as_texts
from penet.formats.gis import write_layer
from penet.formats.tables import table
from penet.reports.maps import MapObject
from penet.reports.orthomosaic import orthomosaic_report
from penet.survey.orthomosaic.tiles import MapLabelling


def write_map_results(labelling: MapLabelling, folder: Path, made_by: Provenance) -> None:
    plan = labelling.plan
    grid = plan.marks.grid
    images = labelling.labels.images
    crs = grid.frame.crs.to_wkt() if grid.frame.crs else None
    tiles = grid.to_map(shapely.box(*np.transpose([image.window for image in images])))
    fields = {
        "name": [image.name for image in images],
        "split": [image.split for image in images],
        "boxes": [len(image.boxes) for image in images],
    }
    write_layer(folder / "tiles.gpkg", tiles, "Polygon", fields, crs, as_texts(made_by))
    regions = grid.to_map(list(plan.regions.values()))
    write_layer(folder / "area.gpkg", regions, "MultiPolygon", {"split": list(plan.regions)}, crs, as_texts(made_by))

    objects = _objects(labelling)
    rows = [{"id": one.id, "class": one.name, "status": one.status, **one.facts} for one in objects]
    write_text(folder / "objects.csv", table(rows, rows[0]))
    zones = list(zip(plan.regions, regions, strict=True))
    page = orthomosaic_report(f"Labels on {plan.path.name}", [plan.path], objects, labelling.summary(), made_by, zones)
    write_text(folder / "report.html", page)


def _objects(labelling: MapLabelling) -> list[MapObject]:
    """Each with its box as its shape, since that is what is taught."""
    marks = labelling.plan.marks
    boxes = marks.grid.to_map(shapely.box(*marks.boxes.xyxy.T))
    middles = shapely.bounds(boxes).reshape(-1, 2, 2).mean(1).round(3 if marks.grid.frame.is_map else 8).tolist()
    tiles = Counter(mark for image in labelling.labels.images for mark in image.boxed_objects)
    objects = []
    for feature, box, (x, y), reason in zip(marks.features, boxes, middles, marks.reasons, strict=True):
        count = tiles[feature.id]
        facts = {
            "reason": reason or ("" if count else "cut by the split"),
            "split": labelling.labels.splits.get(feature.id, ""),
            "tiles": count,
            "x": x,
            "y": y,
        }
        objects.append(MapObject(feature.id, feature.name, box, "labelled" if count else "no labels", facts))
    return objects
