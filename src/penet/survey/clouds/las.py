"""LAS, LAZ and COPC."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from penet.core.errors import reading
from penet.geo.frames import FOOT, Frame, parse_frame
from penet.survey.clouds import parts
from penet.survey.clouds.parts import Block, Header, Wanted

# GeoTIFF's keys and codes
_MODEL, _PROJECTED, _UNIT, _HEIGHTS, _Z_UNIT = 1024, 1, 3076, 4096, 4099
_UNITS = {9001: 1.0, 9002: FOOT, 9003: 1200 / 3937}
_WKT_RECORD = 2112
_NEEDED = laspy.DecompressionSelection.base().decompress_z().decompress_classification()  # layers of a LAZ 1.4 file
_IS_GROUND = np.isin(np.arange(256), parts.GROUND_CLASSES)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with (
        reading(path, "a LAS or LAZ cloud", laspy.LaspyException, lazrs.LazrsError),
        laspy.open(path, decompression_selection=_NEEDED) as reader,
    ):
        yield reader


def _has_even_chunks(header: Any) -> bool:
    """COPC has not. In such a file lazrs seeks to the wrong place, so it is read from the start, by lazrs's threads."""
    return not any(lazrs.LazVlr(vlr.record_data).uses_variable_size_chunks() for vlr in header.vlrs.get("LasZipVlr"))


def describe(path: Path) -> Header:
    with _opened(path) as reader:
        header = reader.header
        bounds = np.array([header.mins, header.maxs]) if header.point_count else None
        return Header(_frame(header, path), bounds, _has_even_chunks(header))


def _frame(header: Any, path: Path) -> Frame:
    """The keys for units outrank the CRS's own: feet are often stated beside the code of a CRS in metres."""
    keys = {key.id: key.value_offset for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys}
    frame = parse_frame(_crs(header, projected=keys.get(_MODEL) == _PROJECTED), path)
    with suppress(CRSError):
        if not frame.heights and keys.get(_HEIGHTS) and (heights := CRS.from_epsg(keys[_HEIGHTS])).is_vertical:
            frame = replace(frame, heights=heights, z_unit=heights.axis_info[0].unit_conversion_factor)
    unit = _UNITS.get(keys.get(_UNIT, 0), frame.unit) if frame.is_map else None
    return replace(frame, unit=unit, z_unit=_UNITS.get(keys.get(_Z_UNIT, 0), frame.z_unit))


def _crs(header: Any, projected: bool) -> CRS | None:
    with suppress(CRSError):  # writers with no CRS leave an empty or placeholder record
        # For a user-defined projection, laspy gives nothing, or only its datum.
        if (crs := header.parse_crs()) and not (projected and crs.is_geographic):
            return crs  # type: ignore[no-any-return]
        for record in header.vlrs.get_by_id("liblas", [_WKT_RECORD]):
            return CRS.from_wkt(record.record_data.rstrip(b"\0").decode(errors="replace"))
    return None


def read(path: Path, wanted: Wanted) -> Iterator[Block]:
    with _opened(path) as reader:
        header = reader.header
        if can_seek := _has_even_chunks(header):
            reader.laz_backend = laspy.LazBackend.Lazrs  # no threads: they would not survive a fork
        for number, start in enumerate(range(0, header.point_count, parts.BLOCK)):
            if not wanted(number):
                if not can_seek:
                    reader.read_points(parts.BLOCK)
                continue
            if reader.points_read != start:
                reader.seek(start)
            records = reader.read_points(parts.BLOCK)
            if len(records) < min(parts.BLOCK, header.point_count - start):
                raise ValueError(f"it holds {start + len(records)} points where its header says {header.point_count}")
            points = np.empty((3, len(records)))
            for axis, name, scale, offset in zip(points, "XYZ", header.scales, header.offsets, strict=True):
                np.multiply(records.array[name], scale, out=axis)
                axis += offset
            yield Block(number, points.T, _IS_GROUND.take(np.asarray(records.classification)))
