"""The files that `source=` names, and the kind of source that each is."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from penet.core.errors import UserError
from penet.core.files import matching_files, visible_files
from penet.core.images import SUFFIXES
from penet.core.output import OutputFolder
from penet.inference.detector import Detector
from penet.inference.sources.base import Source, Still
from penet.inference.sources.video import Video, is_video

_MAPS = (".tif", ".tiff", ".vrt", ".jp2", ".img")
# The suffixes of files that place a picture. {0} is the picture's own, and {1} its first and last letter.
_PLACING = (".{1}w", ".{0}w", ".wld", ".tab", ".{0}.aux.xml")
_COMPANIONS = (".prj", ".aux.xml", ".ovr", ".msk", ".wld", ".tab", ".tfw", ".jgw", ".pgw", ".srt")
_PREVIEWS = (".lrf", ".lrv", ".thm")  # cameras keep a small copy of each video


class Listing(NamedTuple):
    folder: Path  # that names are relative to
    files: dict[str, Path]
    others: list[str]  # that are no photo, video or map


def list_files(source: Path, out: OutputFolder) -> Listing:
    """What this run will replace is no input, and nor is a tile of a VRT that is."""
    if source.is_file():
        return Listing(source.parent, {source.name: source}, [])
    folder = source
    if source.is_dir():
        files = visible_files(source, ("",))
    else:
        folder = next(parent for parent in source.parents if parent.is_dir())
        files = matching_files(folder, source.relative_to(folder), ("",))
    home = out.path.resolve()
    real = folder.resolve()
    own = {home / name for name in out.written()} | _tiles(files)
    named = {path.relative_to(folder).as_posix(): path for path in files if real / path.relative_to(folder) not in own}
    wanted = {name: path for name, path in named.items() if _is_picture(path) or _is_film(path)}
    if not wanted:
        cause = "holds no photos or videos" if source.is_dir() else "does not exist, and matches no photos or videos"
        raise UserError(f"source={source} {cause}. Check the path.")
    others = [name for name in named if name not in wanted and not name.lower().endswith(_COMPANIONS)]
    return Listing(folder, wanted, others)


def _tiles(files: list[Path]) -> set[Path]:
    tiles = set()
    for path in (path for path in files if path.suffix.lower() == ".vrt"):
        from penet.core.rasters import tiles_of

        with suppress(UserError):  # it is reported when it is opened
            tiles |= {tile.parent.resolve() / tile.name for tile in tiles_of(path)}
    return tiles


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES + _MAPS


def _is_film(path: Path) -> bool:
    return not path.name.lower().endswith(_PREVIEWS + _COMPANIONS) and is_video(path)


def open_source(name: str, path: Path, detector: Detector, every: int) -> Source:
    if not _is_picture(path) and is_video(path):
        return Video(name, path, every)
    suffix = path.suffix[1:]
    sides = {
        spell(side.format(suffix, suffix[:1] + suffix[-1:]))
        for side in _PLACING
        for spell in (str, str.lower, str.upper)
    }
    if path.suffix.lower() in _MAPS or any(path.with_name(path.stem + side).exists() for side in sides):
        from penet.inference.sources.mosaic import open_mosaic

        return open_mosaic(name, path, detector) or Still(name, path)
    return Still(name, path)
