"""COLMAP sparse models, as text or binary. They have no CRS, unless a `crs.prj` lies beside them."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.core.errors import reading
from penet.core.files import write_text
from penet.geo.frames import Frame, parse_frame
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.project import Project
from penet.survey.cameras.rows import at_line, numbered_lines

CRS_FILE = "crs.prj"
_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "f fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "f fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "f fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
}
_MODEL_IDS = (
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV"),
    *("FOV", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE"),
)


def recognises(path: Path) -> bool:
    return path.name in ("images.txt", "images.bin") and path.with_stem("cameras").is_file()


def read(path: Path) -> Project:
    file = path.with_name(CRS_FILE)
    with reading(file, "a CRS"):
        frame = parse_frame(file.read_text("utf-8-sig") if file.is_file() else None, file)
    if path.suffix == ".bin":
        return Project(_binary_images(path, _binary_lenses(path.with_stem("cameras"))), frame)
    return Project(_text_images(path, _text_lenses(path.with_stem("cameras"))), frame)


def write(folder: Path, cameras: list[Camera], ties: Floats, frame: Frame) -> None:
    """A text model, from metres to the unit of the CRS. It has no place for a guess, so those cameras are left out."""
    if not (cameras := [camera for camera in cameras if not camera.guess]):
        return
    unit = frame.as_declared().scales[0]
    lenses = {lens: number for number, lens in enumerate(dict.fromkeys(camera.lens for camera in cameras), 1)}
    images = []
    for number, camera in enumerate(cameras, 1):
        rotation = Rotation.from_matrix(camera.rotation)
        pose = *rotation.as_quat(scalar_first=True), *rotation.apply(-camera.position / unit)
        images.append(_line(number, *pose, lenses[camera.lens], camera.photo) + "\n")  # and no observations
    models = []
    for lens, number in lenses.items():
        k1, k2, k3 = lens.radial
        values = *lens.focal, *lens.centre, k1, k2, *lens.tangential, *((k3, 0, 0, 0) if k3 else ())
        models.append(_line(number, "FULL_OPENCV" if k3 else "OPENCV", *lens.size, *values))
    points = [_line(number, *tie, 128, 128, 128, 0) for number, tie in enumerate((ties / unit).round(3).tolist(), 1)]
    for name, lines in {"cameras": models, "images": images, "points3D": points}.items():
        write_text(folder / f"{name}.txt", "".join(lines))
    if frame.crs:
        write_text(folder / CRS_FILE, frame.crs.to_wkt())


def _line(*values: object) -> str:
    return " ".join(map(str, values)) + "\n"


def _parameter_names(model: str) -> list[str]:
    if model not in _PARAMETERS:
        raise ValueError(f"lens model {model} is not supported; `colmap image_undistorter` converts it to PINHOLE")
    return _PARAMETERS[model].split()


def _lens(model: str, width: int, height: int, values: Sequence[float]) -> Lens:
    names = _parameter_names(model)
    if len(values) != len(names):
        raise ValueError(f"{len(values)} parameters where {model} has {len(names)}")
    p = (
        dict.fromkeys(_PARAMETERS["FULL_OPENCV"].split(), 0.0)
        | {"fy": values[0]}
        | dict(zip(names, values, strict=True))
    )
    if p["k4"] or p["k5"] or p["k6"]:
        raise ValueError("lens model FULL_OPENCV is supported only with k4, k5 and k6 at 0")
    return Lens((width, height), (p["f"], p["fy"]), (p["cx"], p["cy"]), (p["k1"], p["k2"], p["k3"]), (p["p1"], p["p2"]))


def _camera(name: str, pose: Sequence[float], lens_id: int, lenses: dict[int, Lens]) -> Camera:
    if lens_id not in lenses:
        raise ValueError(f"{name} uses camera {lens_id}, which the cameras file does not list")
    rotation = Rotation.from_quat(pose[:4], scalar_first=True).as_matrix()
    return Camera(name, lenses[lens_id], rotation, -rotation.T @ np.array(pose[4:]))


def _records(path: Path) -> list[tuple[int, str]]:
    return [(number, line) for number, line in numbered_lines(path, "a COLMAP model") if line and line[0] != "#"]


def _text_lenses(path: Path) -> dict[int, Lens]:
    lenses = {}
    for number, line in _records(path):
        with at_line(path, number):
            id_, model, width, height, *values = line.split()
            lenses[int(id_)] = _lens(model.upper(), int(width), int(height), [float(value) for value in values])
    return lenses


def _text_images(path: Path, lenses: dict[int, Lens]) -> list[Camera]:
    cameras = []
    for number, line in _records(path):
        # A photo's line ends in its name; the line of its observations, which may be missing, ends in a point id.
        if line.rsplit(maxsplit=1)[-1].lstrip("-").isdigit() and len(line.split()) % 3 == 0:
            continue
        with at_line(path, number):
            words = line.split(maxsplit=9)
            if len(words) < 10:
                raise ValueError("expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
            cameras.append(_camera(words[9], [float(word) for word in words[1:8]], int(words[8]), lenses))
    return cameras


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _binary_lenses(path: Path) -> dict[int, Lens]:
    lenses = {}
    with reading(path, "a COLMAP model", struct.error), path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            id_, model_id, width, height = _unpack(file, "IIQQ")
            model = _MODEL_IDS[model_id] if model_id < len(_MODEL_IDS) else f"number {model_id}"
            lenses[id_] = _lens(model, width, height, _unpack(file, f"{len(_parameter_names(model))}d"))
    return lenses


def _binary_images(path: Path, lenses: dict[int, Lens]) -> list[Camera]:
    cameras = []
    with reading(path, "a COLMAP model", struct.error), path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            _, *pose, lens_id = _unpack(file, "I7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode()
            file.seek(24 * _unpack(file, "Q")[0], 1)  # the observations
            cameras.append(_camera(name, pose, lens_id, lenses))
    return cameras
