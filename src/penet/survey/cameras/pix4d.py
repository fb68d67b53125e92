"""Pix4Dmapper's `params` folder. The pmatrix file is not used: it has no lens distortion."""

from pathlib import Path

import numpy as np

from penet.core.arrays import Floats
from penet.core.errors import UserError
from penet.geo.frames import parse_frame
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.project import Project
from penet.survey.cameras.rows import at_line, numbered_lines, numbers

CAMERAS, OFFSET, WKT = "calibrated_camera_parameters.txt", "offset.xyz", "wkt.prj"
_HEADER = (
    "fileName imageWidth imageHeight",
    "camera matrix K [3x3]",
    "radial distortion [3x1]",
    "tangential distortion [2x1]",
    "camera position t [3x1]",
    "camera rotation R [3x3]",
    "camera model m = K [R|-Rt] X",
)
_HEADER_STARTS = tuple(" ".join(line.lower().split()[:2]) for line in _HEADER)
_COUNTS = (3, 3, 3, 3, 2, 3, 3, 3, 3)  # the numbers on each line that follows a photo's name


def recognises(path: Path) -> bool:
    return path.name.lower().endswith(CAMERAS)


def read(path: Path) -> Project:
    lines = [(number, line) for number, line in numbered_lines(path, "Pix4D camera parameters") if line]
    if any("fisheye" in line.lower() or "polynomial" in line.lower() for _, line in lines[: len(_HEADER)]):
        raise UserError(f"{path} uses Pix4D's fisheye lens model, which penet does not read. Use perspective photos.")
    lines = [(number, line) for number, line in lines if not line.lower().startswith(_HEADER_STARTS)]
    offset, block = _offset(_beside(path, OFFSET)), len(_COUNTS) + 1
    cameras = [_camera(path, lines[start : start + block], offset) for start in range(0, len(lines), block)]
    prj = _beside(path, WKT)
    wkt = "".join(line for _, line in numbered_lines(prj, "a WKT file")) if prj.is_file() else None
    return Project(cameras, parse_frame(wkt, prj), offset=offset)


def write(folder: Path, project: str, cameras: list[Camera], offset: Floats, wkt: str) -> None:
    lines = [*_HEADER, ""]
    for camera in cameras:
        lens = camera.lens
        matrix = [(lens.focal[0], 0, lens.centre[0]), (0, lens.focal[1], lens.centre[1]), (0, 0, 1)]
        rows = [*matrix, lens.radial, lens.tangential, camera.position - offset, *camera.rotation]
        lines += [f"{camera.photo} {lens.size[0]} {lens.size[1]}", *(" ".join(f"{v:.12f}" for v in r) for r in rows)]
    folder.mkdir(parents=True)
    (folder / f"{project}_{CAMERAS}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / f"{project}_{OFFSET}").write_text(" ".join(f"{value:.3f}" for value in offset) + "\n", encoding="utf-8")
    (folder / f"{project}_{WKT}").write_text(wkt, encoding="utf-8")


def _beside(path: Path, ending: str) -> Path:
    """The same project's other file."""
    wanted = path.name[: -len(CAMERAS)] + ending
    return next((file for file in path.parent.iterdir() if file.name.lower() == wanted.lower()), path.with_name(wanted))


def _offset(path: Path) -> Floats:
    lines = [(number, line) for number, line in numbered_lines(path, "the project's offset file") if line]
    if len(lines) != 1:
        raise UserError(
            f"{path} has {len(lines)} lines, not one X Y Z. Give one Pix4D project, not a merge of several."
        )
    with at_line(path, lines[0][0]):
        return np.array(numbers(lines[0][1], 3))


def _camera(path: Path, lines: list[tuple[int, str]], offset: Floats) -> Camera:
    rows = []
    for (number, line), count in zip(lines[1:], _COUNTS, strict=False):
        with at_line(path, number):
            rows.append(numbers(line, count))
    with at_line(path, lines[0][0]):
        if len(rows) < len(_COUNTS):
            raise ValueError("the file ends inside this photo's block")
        name, width, height = lines[0][1].rsplit(maxsplit=2)
        (fx, _, cx), (_, fy, cy), _, (k1, k2, k3), (t1, t2), position, *rotation = rows
        lens = Lens((int(width), int(height)), (fx, fy), (cx, cy), (k1, k2, k3), (t1, t2))
        return Camera(name, lens, np.array(rotation), offset + position)
