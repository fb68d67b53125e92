"""The files that `source=` names, and the kind of source that each is."""

from pathlib import Path

from penet.core.errors import UserError
from penet.core.files import matching_files, visible_files
from penet.core.images import SUFFIXES
from penet.core.output import OutputFolder
from penet.inference.detector import Detector
from penet.inference.sources.base import Source, Still
from penet.inference.sources.video import VIDEO_SUFFIXES, Video

_WORLD_FILES = (".jgw", ".pgw", ".wld", ".jpgw", ".pngw", ".bpw")


def list_files(source: Path, out: OutputFolder) -> tuple[Path, dict[str, Path]]:
    """The folder that names are relative to, and each file by its name. What this run will replace is no input."""
    if source.is_file():
        return source.parent, {source.name: source}
    folder = source
    suffixes = SUFFIXES + VIDEO_SUFFIXES
    if source.is_dir():
        files = visible_files(source, suffixes)
    else:
        folder = next(parent for parent in source.parents if parent.is_dir())
        files = matching_files(folder, source.relative_to(folder), suffixes)
    home = out.path.resolve()
    real = folder.resolve()
    own = {home / name for name in out.written()}
    files = [path for path in files if real / path.relative_to(folder) not in own]
    if not files:
        cause = "holds no photos or videos" if source.is_dir() else "does not exist, and matches no photos or videos"
        raise UserError(f"source={source} {cause}. Check the path.")
    return folder, {path.relative_to(folder).as_posix(): path for path in files}


def open_source(name: str, path: Path, detector: Detector, every: int) -> Source:
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return Video(name, path, every)
    if suffix in (".tif", ".tiff") or any(path.with_suffix(world).exists() for world in _WORLD_FILES):
        from penet.inference.sources.mosaic import open_mosaic

        return open_mosaic(name, path, detector) or Still(name, path)
    return Still(name, path)
