"""Camera files of photogrammetry tools, one module a vendor."""

from pathlib import Path

from penet.core.errors import UserError, repeats, require_path, some
from penet.core.files import visible_files
from penet.survey.camera import Camera
from penet.survey.cameras import colmap, pix4d


def find_calibration(path: Path) -> Path:
    """The file that lists the photos' poses: `path` itself, or the only one in that folder or below."""
    require_path(path, "cameras")
    if pix4d.recognises(path) or colmap.recognises(path):
        return path
    # Any other file of a project stands for the project beside it.
    beside = sorted(file for file in (path if path.is_dir() else path.parent).iterdir() if file.name[0] != ".")
    found = _calibrations(beside) or _calibrations(visible_files(path, (".txt", ".bin")))
    if len(found) > 1:
        raise UserError(f"cameras={path} holds several projects: {some(list(map(str, found)))}. Name one of them.")
    if not found:
        raise UserError(
            f"cameras={path} holds no cameras that penet reads. Give Pix4D's params folder "
            f"(*_{pix4d.CAMERAS}) or a COLMAP model (cameras and images, .txt or .bin)."
        )
    return found[0]


def _calibrations(files: list[Path]) -> list[Path]:
    """One file a project: a COLMAP folder may hold one model in both encodings."""
    models = {file.parent: file for file in files if colmap.recognises(file)}
    return [*filter(pix4d.recognises, files), *models.values()]


def read_cameras(path: Path) -> tuple[list[Camera], str | None]:
    """The cameras, and the WKT of their CRS if the project states one."""
    file = find_calibration(path)
    cameras, wkt = (pix4d.read(file), pix4d.read_wkt(file)) if pix4d.recognises(file) else (colmap.read(file), None)
    if not cameras:
        raise UserError(f"{file} lists no calibrated photos. Align the photos first.")
    if repeated := repeats(camera.photo for camera in cameras):
        raise UserError(f"{file} lists {some(repeated)} more than once, so poses cannot be matched to photos.")
    return cameras, wkt
