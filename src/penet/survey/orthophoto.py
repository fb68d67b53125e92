"""Labels on the tiles of an orthophoto: each object as it is seen from straight above."""

import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.transform import rowcol
from rasterio.windows import Window

from penet.core.arrays import Floats, Pixels
from penet.core.boxes import areas, bounds, intersection
from penet.core.errors import UserError, reading, require_path
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.terminal import track
from penet.detection.chips import grid
from penet.survey.finding import sight_of
from penet.survey.frames import convert, parse_frame
from penet.survey.labelling import Labelling, Outcome
from penet.survey.views import SIGHT_LINES, View, label_photo, samples_of

OVERLAP = 0.25  # of a tile, shared with the next
SKY = np.array([0, 0, 500.0])


def label_tiles(labelling: Labelling, path: Path, side: int, folder: Path) -> LabelSet:
    """Write the tiles that show an object into `folder`, and return their labels."""
    require_path(path, "orthophoto")
    with reading(path, "an orthophoto", rasterio.errors.RasterioError), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path) as raster:
            if raster.transform.is_identity or raster.dtypes[0] not in ("uint8", "uint16"):
                raise ValueError("it needs a georeference or a world file, and 8 or 16 bits a band")
            windows = grid((raster.width, raster.height), side, int(OVERLAP * side))
            views = defaultdict(list)
            for outcome in (outcome for outcome in labelling.outcomes if outcome.quality):
                for index, view in _views(outcome, labelling, raster, windows).items():
                    views[index].append(view)
            images: list[LabelledImage] = []
            folder.mkdir(parents=True)
            for index in track(sorted(views), "Cutting tiles"):
                x1, y1, x2, y2 = windows[index].astype(int).tolist()
                pixels, valid = _read(raster, Window(x1, y1, x2 - x1, y2 - y1))
                shown = [replace(view, in_frame=view.in_frame * _share(valid, view.xyxy)) for view in views[index]]
                shown = [view for view in shown if view.in_frame]
                image = label_photo(len(images) + 1, f"{x1:06d}_{y1:06d}.jpg", folder, (x2 - x1, y2 - y1), shown)
                if image.objects:
                    Image.fromarray(pixels).save(image.path, quality=95)
                    images.append(image)
    if not images:
        raise UserError(f"orthophoto={path} shows none of the objects. Check its area and its CRS.")
    return replace(labelling.labels, images=tuple(images))


def _views(outcome: Outcome, labelling: Labelling, raster: Any, windows: Floats) -> dict[int, View]:
    """By tile. An orthophoto that names no CRS shares the cloud's."""
    points, metres = outcome.finding.points, labelling.frame.in_metres()
    frame = parse_frame(raster.crs and raster.crs.to_wkt(), raster.name)
    even, outline = samples_of(points)
    placed = convert(outline, metres, frame if frame.is_stated else labelling.frame)
    pixels = np.transpose(rowcol(raster.transform, *placed.T[:2], op=np.asarray)[::-1])
    sight = sight_of(even, points, even[:0], labelling.space, outcome.finding.facts.density)
    label, views = labelling.labels.taxonomy.names.index(outcome.mark.name), {}
    for index in np.flatnonzero(intersection(windows, bounds(pixels)) >= 1).tolist():
        window = windows[index]
        inside = ((pixels >= window[:2]) & (pixels <= window[2:])).all(1)[: len(even)]
        xyxy = np.clip(bounds(pixels), np.tile(window[:2], 2), np.tile(window[2:], 2)) - np.tile(window[:2], 2)
        if inside.any() and areas(xyxy) >= 1:
            targets = even[inside][:SIGHT_LINES]
            visible = float(sight.clear(targets + SKY, targets).mean())
            views[index] = View(outcome.mark.id, label, xyxy, float(inside.mean()), visible)
    return views


def _read(raster: Any, window: Window) -> tuple[Pixels, Pixels]:
    """RGB, and a mask that is 0 where there is no data."""
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    named = [raster.colorinterp.index(colour) + 1 for colour in colours if colour in raster.colorinterp]
    bands = raster.read(named if len(named) == 3 else [1, 2, 3] if raster.count >= 3 else [1, 1, 1], window=window)
    pixels = np.moveaxis(bands >> 8 if bands.dtype == np.uint16 else bands, 0, -1).astype(np.uint8)
    return pixels, raster.dataset_mask(window=window)


def _share(valid: Pixels, xyxy: Floats) -> float:
    (x1, y1), (x2, y2) = xyxy[:2].astype(int), np.ceil(xyxy[2:]).astype(int)
    return float((valid[y1:y2, x1:x2] > 0).mean())
