"""LAS and LAZ clouds, read in chunks so that only what lies near a mark is kept whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError
from scipy.spatial import KDTree

from penet.core.arrays import Floats
from penet.core.errors import UserError, reading
from penet.survey.voxels import Grid, Occupancy, distinct

CHUNK = 1_000_000
_CELL = 2.0  # metres a side of the squares by which points far from every mark are dropped
_UNIT_KEYS, _METRE = (3076, 4099), 9001  # GeoTIFF's keys for horizontal and vertical units


@dataclass(frozen=True, eq=False)
class Header:
    crs: CRS | None
    bounds: Floats  # x1, y1, x2, y2


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Layers of a LAZ 1.4 file that hold no coordinates are not decompressed.
    wanted = laspy.DecompressionSelection.base().decompress_z()
    with (
        reading(path, "a LAS or LAZ cloud", laspy.LaspyException, lazrs.LazrsError),
        laspy.open(path, decompression_selection=wanted) as reader,
    ):
        yield reader


def read_header(path: Path) -> Header:
    with _opened(path) as reader:
        header = reader.header
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        if any(key.id in _UNIT_KEYS and key.value_offset not in (0, _METRE) for key in directory.geo_keys):
            raise UserError(f"{path} states units other than metres. Export it in a projected CRS in metres.")
    try:
        crs = header.parse_crs()
    except CRSError:  # writers with no CRS leave an empty or placeholder record
        crs = None
    return Header(None if crs is None or crs.is_engineering else crs, np.r_[header.mins[:2], header.maxs[:2]])


def read_chunks(path: Path) -> Iterator[Floats]:
    with _opened(path) as reader:
        count = 0
        for chunk in reader.chunk_iterator(CHUNK):
            count += len(chunk)
            yield np.column_stack([chunk.x, chunk.y, chunk.z])
        if count < reader.header.point_count or not count:
            raise ValueError(f"it holds {count} points where its header says {reader.header.point_count}")


def gather(path: Path, areas: list[Any]) -> tuple[Iterator[Floats], Occupancy]:
    """In one pass: the points in each of the shapely `areas`, and the space that the whole cloud fills."""
    boxes = shapely.bounds(areas)
    origin = np.array([*boxes[0, :2], 0.0])
    plan, voxels = Grid(origin[:2], _CELL), Grid(origin, Occupancy.VOXEL)
    wanted = distinct(np.concatenate([plan.keys_in(box) for box in boxes]))
    near, filled = [], []
    for points in read_chunks(path):
        near.append(points[Grid.holds(wanted, plan.keys(points[:, :2]))])
        filled.append(distinct(voxels.keys(points)))
    return _clips(np.concatenate(near), areas), Occupancy(voxels, distinct(np.concatenate(filled)))


def _clips(points: Floats, areas: list[Any]) -> Iterator[Floats]:
    tree = KDTree(points[:, :2], leafsize=256, balanced_tree=False, compact_nodes=False)
    for area in areas:
        x1, y1, x2, y2 = area.bounds
        middle, reach = ((x1 + x2) / 2, (y1 + y2) / 2), max(x2 - x1, y2 - y1) / 2
        close = points[tree.query_ball_point(middle, reach, p=np.inf, return_sorted=True)]
        yield close[shapely.contains_xy(area, close[:, 0], close[:, 1])]
