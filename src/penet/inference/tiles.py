"""A map that comes as several tiles shows the objects at their seams more than once."""

from collections.abc import Mapping

import numpy as np
import pyproj
import shapely

from penet.core.arrays import Floats
from penet.core.boxes import Boxes, grown
from penet.detection.fusion import inside_any
from penet.inference.sources.mosaic import Mosaic

SAME_SITE = 0.8  # two maps that share more of their area are two surveys, and each keeps its objects
SAME_OBJECT = 0.5  # the share of the smaller box that lies in the other


def outlines(source: Mosaic, xyxy: Floats, crs: str | None) -> Floats:
    """The boxes as polygons in `crs`."""
    points = source.on_map(xyxy[:, [0, 1, 0, 3, 2, 3, 2, 1]].reshape(-1, 2))
    if source.crs and crs and source.crs != crs:
        points = np.column_stack(pyproj.Transformer.from_crs(source.crs, crs, always_xy=True).transform(*points.T))
    return np.asarray(shapely.polygons(points.reshape(-1, 4, 2)))


def once_each(maps: Mapping[Mosaic, Boxes]) -> dict[Mosaic, Boxes]:
    """Of the boxes that several tiles have of one object, the best that no edge cuts, or else the largest part."""
    crs = next(iter(maps)).crs
    extents = np.concatenate([outlines(source, np.array([[0.0, 0, *source.size]]), crs) for source in maps])
    owners = np.repeat(np.arange(len(maps)), [len(boxes) for boxes in maps.values()])
    is_cut = np.concatenate(
        [~inside_any(boxes.xyxy, grown(np.array([0.0, 0, *source.size]), -3)) for source, boxes in maps.items()]
    )
    shapes = np.concatenate([outlines(source, boxes.xyxy, crs) for source, boxes in maps.items()])
    area = shapely.area(shapes)
    boxes = Boxes.concatenate(list(maps.values()))
    rank = np.argsort(np.lexsort([-np.where(is_cut, area, boxes.confidence), is_cut]))
    # Where tiles only touch, so do the two parts of an object. Each is widened across the seam by a half of its width.
    reach = np.where(is_cut, shapely.buffer(shapes, area / shapely.length(shapes), join_style="mitre"), shapes)
    better, worse = shapely.STRtree(reach).query(reach, "intersects")
    apart = (rank[better] < rank[worse]) & (owners[better] != owners[worse])
    better, worse = better[apart], worse[apart]
    first, second = extents[owners[better]], extents[owners[worse]]
    are_tiles = shapely.area(shapely.intersection(first, second)) < SAME_SITE * shapely.area(
        shapely.union(first, second)
    )
    shared = shapely.area(shapely.intersection(shapes[better], shapes[worse]))
    touching = shapely.area(shapely.intersection(reach[better], reach[worse]))
    least = np.minimum(area[better], area[worse])
    are_parts = (
        is_cut[better] & is_cut[worse] & (boxes.labels[better] == boxes.labels[worse]) & (touching > 0.4 * least)
    )
    doubles = worse[are_tiles & ((shared > SAME_OBJECT * least) | are_parts)]
    keep = ~np.isin(np.arange(len(boxes)), doubles)
    return {source: own[keep[owners == index]] for index, (source, own) in enumerate(maps.items())}
