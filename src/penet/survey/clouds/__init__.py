"""Point clouds: one file or a folder of tiles, one module a format."""

import importlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from penet.core import cache
from penet.core.arrays import Floats
from penet.core.errors import UserError, require_path
from penet.core.files import visible_files
from penet.geo.frames import Frame
from penet.survey.clouds.parts import Block, Wanted

_FORMATS = {".las": "las", ".laz": "las", ".ply": "ply", ".e57": "e57"}
SUFFIXES = tuple(_FORMATS)


def _format(path: Path) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_FORMATS.get(path.suffix.lower(), 'las')}")


def read_blocks(path: Path, wanted: Wanted = lambda _: True, shaded: bool = False) -> Iterator[Block]:
    """The points in the file's own coordinates."""
    return (block for block in _format(path).read(path, wanted, shaded) if len(block.points))


@dataclass(frozen=True, eq=False)
class Tile:
    path: Path
    frame: Frame
    bounds: Floats  # the lowest and the highest corner
    shareable: bool = True


def cloud_files(path: Path) -> list[Path]:
    require_path(path, "cloud")
    return visible_files(path, SUFFIXES) if path.is_dir() else [path]


def find_tiles(path: Path) -> list[Tile]:
    """Every file that holds points. One that states no frame shares that of the others."""
    tiles = []
    for file in cloud_files(path):
        header = _format(file).describe(file)
        bounds = _measured_bounds(file) if header.bounds is None else header.bounds
        if len(bounds):
            tiles.append(Tile(file, header.frame, bounds, header.shareable))
    if not tiles:
        raise UserError(f"cloud={path} holds no points. Give a cloud ({', '.join(SUFFIXES)}) or a folder of tiles.")
    common = next((tile.frame for tile in tiles if tile.frame.is_stated), None)
    return [replace(tile, frame=common) if common and not tile.frame.is_stated else tile for tile in tiles]


def _measured_bounds(file: Path) -> Floats:
    def measure() -> bytes:
        corners = np.array([(block.points.min(0), block.points.max(0)) for block in read_blocks(file)])
        return json.dumps([corners.min((0, 1)).tolist(), corners.max((0, 1)).tolist()] if len(corners) else []).encode()

    return np.array(json.loads(cache.remember(cache.key("bounds", file), measure)))
