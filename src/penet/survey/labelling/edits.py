"""Each object's points as a file that a user can correct, and reading the corrected ones back.

A file that penet wrote carries a checksum in its header. Any other file is an edit.
"""

import io
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import laspy
import numpy as np
import shapely
from pyproj.crs import CompoundCRS

from penet.core import cache
from penet.core.arrays import Floats
from penet.core.errors import UserError, require_folder
from penet.geo.frames import Frame, convert
from penet.survey import clouds
from penet.survey.labelling.marks import Mark

FOLDER = "points"
FURTHEST = 50.0  # metres between a mark and any point of its object


@dataclass(frozen=True, eq=False)
class Edit:
    path: Path
    points: Floats  # in metres


def file_stem(mark: Mark) -> str:
    """The id, with whatever a file name cannot hold written as in a URL."""
    stem = "".join(c if c.isalnum() or c in "-_ ." else quote(c, safe="") for c in str(mark.id))
    return stem.replace(".", "%2E", 1) if stem.startswith(".") else stem


def _signed(content: bytes) -> bytes:
    """With a checksum of what follows in the header's field for the generating software."""
    return content[:58] + f"penet {zlib.crc32(content[90:]):08x}".encode().ljust(32, b"\0") + content[90:]


class PointWriter:
    """Writes LAZ in the cloud's own CRS and units, so that a viewer shows an object in its place."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._header = frame, laspy.LasHeader(point_format=6, version="1.4")
        self._header.scales = np.full(3, 0.001)
        crs = frame.crs
        if crs and np.isclose(crs.axis_info[0].unit_conversion_factor, frame.scales[0], rtol=1e-7):
            heights = frame.heights if frame.heights and frame.heights.is_vertical else None
            self._header.add_crs(CompoundCRS(crs.name, [crs, heights]) if heights else crs)

    def encode(self, points: Floats) -> bytes:
        return cache.remember(cache.key("points", self._frame, points), lambda: self._encode(points))

    def _encode(self, points: Floats) -> bytes:
        points, header = points / self._frame.scales, self._header
        header.offsets = points[0].round()
        cloud = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
        cloud.x, cloud.y, cloud.z = points.T
        content = io.BytesIO()
        cloud.write(content, do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
        return _signed(content.getvalue())


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(90)
        return start[58:63] == b"penet" and _signed(start + file.read())[:90] == start


def read_edits(folders: Iterable[Path], marks: list[Mark], frame: Frame) -> dict[Mark, Edit]:
    """The edited files in these folders, which are named after their marks."""
    by_stem = {file_stem(mark): mark for mark in marks}
    edits: dict[Mark, Edit] = {}
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        require_folder(folder, "edited")
        for path in (path for path in clouds.cloud_files(folder) if not _is_ours(path)):
            if (mark := by_stem.get(path.stem)) is None:
                raise UserError(f"{path} is named after no mark. Give it its mark's id as its name, or move it away.")
            if mark in edits:
                raise UserError(f"{path} and {edits[mark].path} both correct mark {mark.id}. Keep one.")
            points = np.vstack([np.zeros((0, 3)), *(block.points for block in clouds.read_blocks(path))])
            points = convert(points, frame, frame.in_metres())
            distances = shapely.distance(mark.shape, shapely.points(points[:: 1 + len(points) // 1000, :2]))
            if len(points) and (distances.min() > FURTHEST / 10 or distances.max() > FURTHEST):
                raise UserError(
                    f"{path} does not lie at mark {mark.id}. Save it in the coordinates that it had, with the object's "
                    "points alone. If the mark has moved, delete the file."
                )
            edits[mark] = Edit(path, points)
    return edits
