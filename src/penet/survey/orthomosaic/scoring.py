"""A map's marks and detections as photos with boxes, which is what protocols score and reports show."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from penet.core.arrays import Floats, Ints
from penet.core.boxes import Boxes, centres, grown, iou
from penet.core.labelled import LabelSet
from penet.core.pixels import whole_pixels
from penet.core.terminal import track
from penet.survey.orthomosaic.division import PARTS
from penet.survey.orthomosaic.plan import Plan, tiles_at
from penet.survey.orthomosaic.tiles import read_tiles, save

MATCH = 0.5  # the least IoU of any protocol
MARGIN = 32  # pixels around a piece's boxes


def in_pieces(plan: Plan, found: Boxes, split: str, folder: Path) -> tuple[LabelSet, dict[int, Boxes]]:
    """The marks of `split`, and the detections in its area of interest, by piece. The pictures go into `folder`.

    Every box is whole in one piece, with all that it could match. So the scores are those of the map in one piece.
    """
    marks = plan.marks
    boxes = marks.boxes.clipped(marks.grid.size)
    is_scored = marks.usable if split == "all" else plan.parts == PARTS.index(split)
    true = boxes[is_scored]
    ignored = boxes[~is_scored]
    area = plan.area if split == "all" else plan.regions[split]
    shapely.prepare(area)
    detection, _, overlap = _overlaps(found.xyxy, true.xyxy)
    is_inside = shapely.intersects_xy(area, *centres(found.xyxy).T)
    is_inside[detection[overlap >= MATCH]] = True
    found = found[is_inside]

    xyxy = np.vstack([true.xyxy, found.xyxy])
    cells = centres(xyxy[_leaders(true.xyxy, found.xyxy)])[:, ::-1] // plan.side
    pieces = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    members = np.split(np.argsort(pieces, kind="stable"), np.bincount(pieces).cumsum()[:-1])
    windows = np.array([[*xyxy[own, :2].min(0), *xyxy[own, 2:].max(0)] for own in members])
    windows = np.clip(whole_pixels(grown(windows, MARGIN)), 0, np.tile(marks.grid.size, 2))
    tree = shapely.STRtree(shapely.box(*ignored.xyxy.T))
    images = []
    detections = {}
    for piece, own in zip(tiles_at(windows, [split] * len(windows), plan.path, folder), members, strict=True):
        shift = -piece.window[:2]
        regions = ignored[tree.query(shapely.box(*piece.window))].shifted(shift).clipped(piece.size)
        images.append(replace(piece, boxes=true[own[own < len(true)]].shifted(shift), ignored=regions))
        detections[piece.id] = found[own[own >= len(true)] - len(true)].shifted(shift)
    folder.mkdir(parents=True, exist_ok=True)
    for piece, pixels, _ in track(read_tiles(plan.path, images), "Reading the map", len(images)):
        save(piece, pixels)
    return LabelSet(marks.taxonomy, tuple(images), resolution=marks.grid.resolution), detections


def _overlaps(found: Floats, true: Floats) -> tuple[Ints, Ints, Floats]:
    """Each detection and true box that touch, and their IoU."""
    detection, box = shapely.STRtree(shapely.box(*true.T)).query(shapely.box(*found.T))
    return detection, box, iou(found[detection], true[box])


def _leaders(true: Floats, found: Floats) -> Ints:
    """For the true boxes and then the detections: the first of its group, which holds all that it could match.

    A detection that matches nothing goes with the box that it overlaps most, so that its error can be named.
    """
    detection, box, overlap = _overlaps(found, true)
    order = np.argsort(-overlap, kind="stable")
    is_linked = overlap >= MATCH
    is_linked[order[np.unique(detection[order], return_index=True)[1]]] = True
    count = len(true) + len(found)
    links = coo_array((np.ones(is_linked.sum()), (box[is_linked], len(true) + detection[is_linked])), (count, count))
    groups = connected_components(links, directed=False)[1]
    return np.asarray(np.unique(groups, return_index=True)[1][groups])
