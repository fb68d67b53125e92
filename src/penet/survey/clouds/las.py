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

from penet.core import cache
from penet.core.arrays import Floats, Mask
from penet.core.errors import reading
from penet.geo.frames import FOOT, Frame, parse_frame
from penet.survey.clouds import parts
from penet.survey.clouds.parts import Block, Header, Wanted

# GeoTIFF's keys and codes
_MODEL, _PROJECTED, _UNIT, _HEIGHTS, _Z_UNIT = 1024, 1, 3076, 4096, 4099
_UNITS = {9001: 1.0, 9002: FOOT, 9003: 1200 / 3937}
_WKT_RECORD = 2112
# The layers of a LAZ 1.4 file that are read.
_NEEDED = laspy.DecompressionSelection.base().decompress_z().decompress_classification().decompress_flags()
_IS_GROUND = np.isin(np.arange(256), parts.GROUND_CLASSES)
_IS_NOISE = np.isin(np.arange(256), parts.NOISE_CLASSES)
SAMPLE = 2000  # points, at a few places in a file, against which its header is checked
TALLEST = 3000  # metres or feet; a header that spans more has probably counted stray points


@contextmanager
def _opened(path: Path, shaded: bool = False) -> Iterator[Any]:
    with (
        reading(path, "a LAS or LAZ cloud", laspy.LaspyException, lazrs.LazrsError),
        laspy.open(path, decompression_selection=_NEEDED.decompress_rgb() if shaded else _NEEDED) as reader,
    ):
        yield reader


def _has_even_chunks(header: Any) -> bool:
    """COPC has not. In such a file lazrs seeks to the wrong place, so it is read from the start, by lazrs's threads."""
    return not any(lazrs.LazVlr(vlr.record_data).uses_variable_size_chunks() for vlr in header.vlrs.get("LasZipVlr"))


def describe(path: Path) -> Header:
    with _opened(path) as reader:
        header = reader.header
        if (
            not header.are_points_compressed
            and not header.number_of_evlrs
            and not header.point_format.has_waveform_packet
        ):
            stored = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
            if stored > header.point_count + 100:
                raise ValueError(f"it holds {stored} points where its header says {header.point_count}")
        frame, shareable = _frame(header, path), _has_even_chunks(header)
    is_right = cache.remember(cache.key("header", path), lambda: b"1" * _bounds_hold(path))
    return Header(frame, np.array([header.mins, header.maxs]) if is_right else None, shareable)


def _bounds_hold(path: Path) -> bool:
    """Tools that move, merge or clean points may leave the header's bounds as they were, or at 0."""
    with _opened(path) as reader:
        header = reader.header
        if not header.point_count or not header.maxs[2] - header.mins[2] < TALLEST:
            return False
        last = max(0, header.point_count - SAMPLE) if _has_even_chunks(header) else 0
        reader.laz_backend = laspy.LazBackend.Lazrs
        for start in sorted({0, last // 2, last}):
            if start:
                reader.seek(start)
            points = _usable(reader.read_points(SAMPLE), header)[0]
            if ((points < header.mins - 2 * header.scales) | (points > header.maxs + 2 * header.scales)).any():
                return False
    return True


def _usable(records: Any, header: Any, shaded: bool = False) -> tuple[Floats, Mask, Floats | None]:
    """The points that are neither withheld nor classed as noise, which of them are ground, and their shades."""
    points = np.empty((3, len(records)))
    for axis, name, scale, offset in zip(points, "XYZ", header.scales, header.offsets, strict=True):
        np.multiply(records.array[name], scale, out=axis)
        axis += offset
    classes = np.asarray(records.classification)
    shades = records.array["green"] if shaded and "green" in records.array.dtype.names else None
    if (unwanted := _IS_NOISE.take(classes) | np.asarray(records.withheld, bool)).any():
        points, classes = points[:, ~unwanted], classes[~unwanted]
        shades = None if shades is None else shades[~unwanted]
    return points.T, _IS_GROUND.take(classes), shades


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


def read(path: Path, wanted: Wanted, shaded: bool = False) -> Iterator[Block]:
    with _opened(path, shaded) as reader:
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
            yield Block(number, *_usable(records, header, shaded))
