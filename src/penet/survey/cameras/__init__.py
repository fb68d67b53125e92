"""Camera files of photogrammetry tools, one module a vendor."""

from pathlib import Path
from types import ModuleType

import numpy as np

from penet.core.errors import UserError, repeats, require_path, some
from penet.core.files import visible_files
from penet.core.images import SUFFIXES
from penet.survey.cameras import colmap, contextcapture, metashape, odm, opensfm, opf, pix4d
from penet.survey.cameras.project import Project

_VENDORS = (pix4d, opf, metashape, opensfm, odm, colmap, contextcapture)
_SUFFIXES = (".txt", ".bin", ".opf", ".xml", ".psx", ".json", ".geojson")


def _vendor(path: Path) -> ModuleType | None:
    return next((vendor for vendor in _VENDORS if path.is_file() and vendor.recognises(path)), None)


def find_calibrations(path: Path) -> list[Path]:
    """The file that lists the photos' poses: `path` itself, or the only one below it. Or one for each ODM submodel.

    None for a folder that has only photos.
    """
    require_path(path, "cameras")
    if _vendor(path):
        return [path]
    # Any other file of a project stands for the project beside it.
    beside = sorted(file for file in (path if path.is_dir() else path.parent).iterdir() if file.name[0] != ".")
    found = _calibrations(beside) or _calibrations(visible_files(path, _SUFFIXES))
    if len({odm.whole_of(file) or file for file in found}) > 1:
        raise UserError(f"cameras={path} holds several projects: {some(list(map(str, found)))}. Name one of them.")
    if not found and not (path.is_dir() and visible_files(path, SUFFIXES)):
        raise UserError(
            f"cameras={path} holds no cameras that penet reads. Give Pix4Dmapper's params folder, a project.opf, "
            "a Metashape .xml or .psx, a reconstruction.json, WebODM's download, a COLMAP model, "
            "a BlocksExchange .xml or a folder of geotagged photos."
        )
    return found


def _calibrations(files: list[Path]) -> list[Path]:
    """One file a project. COLMAP keeps a model in two encodings, and OpenSfM copies of one beside and below it."""
    known = {file: vendor for file in files if (vendor := _vendor(file))}
    main = [file for file in known if file.name.lower() == "reconstruction.json"]
    copies = {
        file
        for file, vendor in known.items()
        if (vendor is opensfm and any(file != other and file.is_relative_to(other.parent) for other in main))
        or (vendor is odm and any(other.is_relative_to(file.parent.parent) for other in main))
        or (vendor is colmap and file.suffix == ".bin" and file.with_suffix(".txt") in known)
    }
    return [file for file in known if file not in copies]


def read_project(path: Path) -> Project:
    if not (files := find_calibrations(path)):
        from penet.survey.posing import folder  # it needs this package's other modules

        return folder.read(path)
    first, *others = map(_read, files)
    return odm.merged([first, *others]) if others else first


def _read(file: Path) -> Project:
    vendor = _vendor(file)
    assert vendor
    project: Project = vendor.read(file)
    if not project.cameras:
        raise UserError(f"{file} lists no calibrated photos. Align the photos first.")
    if repeated := repeats(camera.photo for camera in project.cameras):
        raise UserError(
            f"{file} lists {some(repeated)} more than once, so poses cannot be matched to photos. "
            "Give a file that has the photos' folders too, such as Metashape's .psx, or rename the photos."
        )
    for camera in project.cameras:
        error = np.abs(camera.rotation @ camera.rotation.T - np.eye(3)).max()
        if not error < 5e-3 or not np.isfinite(camera.position).all():
            raise UserError(f"{file}: the pose of {camera.photo} is not a rotation and a position. Export it again.")
    return project
