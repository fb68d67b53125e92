"""The area of interest: the part of a map in which every object is marked, so that the rest of it is background."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree

from penet.core.arrays import Floats
from penet.core.boxes import centres, grown, sides
from penet.core.errors import UserError
from penet.geo.layers import as_area, read_layers
from penet.geo.maps import MapGrid, laid_over

# The longest step between marks of one patch: in usual distances to the nearest mark and the third nearest, and in
# objects' sizes. The least of the three counts.
LINK = (6, 2.2, 30)
MARGIN = (0.1, 4)  # the least and the most around a patch, in objects' sizes
HOLE = 3  # links across; a smaller gap amid marks is empty ground


def read_area(path: Path, grid: MapGrid) -> Any:
    """The polygons of a file as one shape, in the map's pixels."""
    layers = read_layers(path, setting="area")
    shapes = [as_area(shape) for layer in layers for shape in laid_over(layer, grid.frame, grid.outline, path)]
    if not any(shapes):
        raise UserError(f"area={path} holds no polygons. Outline the part of the map in which every object is marked.")
    area = shapely.intersection(grid.to_pixels(shapely.union_all(shapes)), shapely.box(0, 0, *grid.size))
    if not area.area:
        raise UserError(f"area={path} is not on the map. Check the CRS of each.")
    return area


def with_boxes(area: Any, xyxy: Floats) -> Any:
    """Widened where it would cut one of these boxes."""
    shapely.prepare(area)
    boxes = shapely.box(*xyxy.T)
    return shapely.union_all([area, *boxes[~shapely.covers(area, boxes)]])


def surroundings(xyxy: Floats) -> Any:
    """The ground between neighbouring marks, and a margin that ends before an unmarked neighbour would begin."""
    size = float(np.median(sides(xyxy).max(1)))
    places = np.unique(centres(xyxy), axis=0, return_index=True)[1]
    points = centres(xyxy)[places]
    distances = KDTree(points).query(points, [2, 4])[0]  # infinite where there are too few marks
    nearest, third = np.median(distances, axis=0)
    link = float(np.min(np.multiply(LINK, [nearest, third, size])))
    margin = float(np.clip((nearest - size) / 2, *np.multiply(MARGIN, size)))
    boxes = grown(xyxy, margin)
    triangles = places[_triangles(points)]
    edges = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]], axis=2)
    is_short = np.linalg.norm(np.subtract(*centres(xyxy)[edges].transpose(2, 0, 1, 3)), axis=2) <= link
    inner = shapely.union_all(shapely.polygons(centres(xyxy)[triangles[is_short.all(1)]]))
    inner = _filled(inner, HOLE * link)
    # Only at the rim of a patch does it matter that marks are wider than points.
    shapely.prepare(inner)
    at_rim = ~shapely.covers(inner, shapely.box(*boxes.T))
    pairs = np.unique(edges[is_short & at_rim[edges].all(2)], axis=0)
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    bridges = shapely.convex_hull(shapely.multipoints(corners[pairs].reshape(-1, 8, 2)))
    return _filled(shapely.union_all([inner, *bridges, *shapely.box(*boxes[at_rim].T)]), HOLE * link)


def _triangles(points: Floats) -> Any:
    """(N, 3) indices. Marks in one line give flat triangles, and two marks one with a repeated corner."""
    if len(points) < 4:
        return np.minimum([[0, 1, 2]], len(points) - 1)
    return Delaunay(points - points.mean(0), qhull_options="QJ").simplices


def _filled(area: Any, width: float) -> Any:
    parts = []
    for part in shapely.get_parts(area):
        if isinstance(part, shapely.Polygon) and part.area:
            holes = [ring for ring in part.interiors if shapely.Polygon(ring).area > width**2]
            parts.append(shapely.Polygon(part.exterior, holes))
    return shapely.union_all(parts)
