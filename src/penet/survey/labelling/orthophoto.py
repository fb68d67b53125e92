"""Labels on the tiles of an orthophoto: each object as it is seen from straight above."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from penet.core.arrays import Floats, Mask
from penet.core.boxes import areas, bounds, intersection
from penet.core.errors import UserError, require_path
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.rasters import open_raster
from penet.core.terminal import track
from penet.detection.chips import grid
from penet.geo.frames import Frame, convert, parse_frame
from penet.geo.maps import MapGrid
from penet.survey.labelling.finding import sight_of
from penet.survey.labelling.pipeline import Labelling, Outcome
from penet.survey.labelling.views import SIGHT_LINES, View, label_photo, samples_of

OVERLAP = 0.25  # of a tile, shared with the next
SKY = np.array([0, 0, 500.0])


def label_tiles(labelling: Labelling, path: Path, side: int, folder: Path) -> LabelSet:
    """Write the tiles that show an object into `folder`, and return their labels."""
    require_path(path, "orthophoto")
    with open_raster(path) as raster:
        if raster.transform is None:
            raise UserError(f"orthophoto={path} is no map. It needs a georeference or a world file.")
        windows = grid(raster.size, side, int(OVERLAP * side))
        frame = parse_frame(raster.crs, str(path))
        resolution = MapGrid(raster.size, raster.transform, frame if frame.is_stated else labelling.frame).resolution
        views = defaultdict(list)
        for outcome in labelling.outcomes:
            for index, view in _views(outcome, labelling, frame, raster.transform, windows).items():
                views[index].append(view)
        images: list[LabelledImage] = []
        folder.mkdir(parents=True)
        for index in track(sorted(views), "Cutting tiles"):
            x1, y1, x2, y2 = windows[index].astype(int).tolist()
            pixels, present = raster.read((x1, y1, x2, y2))
            shown = [replace(view, in_frame=view.in_frame * _share(present, view.xyxy)) for view in views[index]]
            shown = [view for view in shown if view.in_frame]
            image = label_photo(len(images) + 1, f"{x1:06d}_{y1:06d}.jpg", folder, (x2 - x1, y2 - y1), shown)
            if any(visible for _, visible in image.shares):
                Image.fromarray(pixels).save(image.path, quality=95)
                images.append(replace(image, corner=(x1, y1)))
    if not images:
        raise UserError(f"orthophoto={path} shows none of the objects. Check its area and its CRS.")
    return replace(labelling.labels, images=tuple(images), resolution=resolution)


def _views(outcome: Outcome, labelling: Labelling, frame: Frame, transform: Floats, windows: Floats) -> dict[int, View]:
    """By tile. An orthophoto that names no CRS shares the cloud's."""
    is_guess = len(outcome.finding.region) > 0
    points = outcome.finding.region if is_guess else outcome.finding.points
    even, outline = samples_of(points)
    placed = convert(outline, labelling.frame.in_metres(), frame if frame.is_stated else labelling.frame)
    pixels = (placed[:, :2] - transform[:, 2]) @ np.linalg.inv(transform[:, :2]).T
    sight = sight_of(even, points, even[:0], labelling.space, outcome.finding.facts.density)
    label = labelling.labels.taxonomy.names.index(outcome.mark.name)
    views = {}
    for index in np.flatnonzero(intersection(windows, bounds(pixels)) >= 1).tolist():
        window = windows[index]
        inside = ((pixels >= window[:2]) & (pixels <= window[2:])).all(1)[: len(even)]
        xyxy = np.clip(bounds(pixels), np.tile(window[:2], 2), np.tile(window[2:], 2)) - np.tile(window[:2], 2)
        if inside.any() and areas(xyxy) >= 1:
            targets = even[inside][:SIGHT_LINES]
            visible = 0 if is_guess else float(sight.clear(targets + SKY, targets).mean())
            views[index] = View(outcome.mark.id, label, xyxy, float(inside.mean()), visible, is_guess)
    return views


def _share(present: Mask, xyxy: Floats) -> float:
    (x1, y1) = xyxy[:2].astype(int)
    (x2, y2) = np.ceil(xyxy[2:]).astype(int)
    return float(present[y1:y2, x1:x2].mean())
