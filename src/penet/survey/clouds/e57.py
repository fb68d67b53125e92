"""E57: every scan, placed by its pose."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pye57
from pye57.utils import convert_spherical_to_cartesian
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.core.errors import UserError, reading
from penet.geo.frames import Frame, parse_frame
from penet.survey.clouds import parts
from penet.survey.clouds.parts import Block, Header, Wanted

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState"]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with reading(path, "an E57 cloud", pye57.libe57.E57Exception), pye57.E57(str(path)) as file:
        yield file


def describe(path: Path) -> Header:
    with _opened(path) as file, suppress(UserError):  # the field is free text, which need not be a CRS
        if file.root.isDefined("coordinateMetadata"):
            return Header(parse_frame(file.root["coordinateMetadata"].value(), path), shareable=False)
    return Header(Frame(), shareable=False)


def read(path: Path, wanted: Wanted, shaded: bool = False) -> Iterator[Block]:
    with _opened(path) as file:
        scans = (_scan(file, file.get_header(index)) for index in range(file.scan_count))
        for number, points in enumerate(itertools.chain.from_iterable(scans)):
            if wanted(number):
                yield Block.of(number, list(points.T))


def _scan(file: Any, scan: Any) -> Iterator[Floats]:
    if not scan.point_count:
        return
    *axes, invalid = _CARTESIAN if _CARTESIAN[0] in scan.point_fields else _SPHERICAL
    columns, buffers = file.make_buffers(axes + [invalid] * (invalid in scan.point_fields), parts.BLOCK)
    turn = Rotation.from_quat(_pose(scan, "rotation", "xyzw") or (0, 0, 0, 1))
    shift = _pose(scan, "translation", "xyz") or 0
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            points = np.column_stack([columns[axis][:count] for axis in axes])
            points = points[columns[invalid][:count] == 0] if invalid in columns else points
            points = points if axes[0] in _CARTESIAN else convert_spherical_to_cartesian(points)
            yield turn.apply(points) + shift
    finally:
        reader.close()


def _pose(scan: Any, part: str, names: str) -> list[float]:
    """By name: the format leaves their order open, and pye57 takes them as they come. Nothing, if there is none."""
    return [scan.node["pose"][part][name].value() for name in names] if scan.node.isDefined(f"pose/{part}") else []
