"""OpenSfM's reconstruction.json, on its own or inside an OpenDroneMap project."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.geo.frames import WGS84, Frame, convert, east_north_up, parse_frame
from penet.survey.cameras.camera import Camera, Lens, moved
from penet.survey.cameras.documents import parsing, read_json
from penet.survey.cameras.project import Project

_MODELS = ("perspective", "brown", "radial", "simple_radial")
_TOPOCENTRIC = "reconstruction.topocentric.json"  # newer ODM keeps the local solution under this name


def recognises(path: Path) -> bool:
    return path.name.lower().startswith("reconstruction") and path.suffix.lower() == ".json"


def read(path: Path) -> Project:
    with parsing(path, "an OpenSfM reconstruction"):
        parts = read_json(path)
        reference = parts[0].get("reference_lla", {})
        place = np.array([reference.get(name, 0.0) for name in ("longitude", "latitude", "altitude")])
        if not place[:2].any():  # with no GPS, each part has axes of its own, and the cloud comes from the first
            return Project(_cameras(parts[0]))
        project = _georeferenced(path, [camera for part in parts for camera in _cameras(part)], place)
    if project.frame.is_map and (matrix := alignment(path)) is not None:
        return Project(transformed(project.cameras, matrix), project.frame)
    return project


def alignment(path: Path) -> Floats | None:
    """The 4x4 matrix by which ODM's `--align` moved the cloud of the project that `path` is in, but not the cameras."""
    if not (file := path.absolute().parent.parent / "odm_georeferencing/alignment_matrix.json").is_file():
        return None
    with parsing(file, "ODM's alignment matrix"):
        return np.array(read_json(file), float).reshape(4, 4)


def transformed(cameras: list[Camera], matrix: Floats) -> list[Camera]:
    """By a 4x4 similarity. Its scale changes no ray, so the rotations are kept free of it."""
    scale = np.cbrt(np.linalg.det(matrix[:3, :3]))
    cameras = moved(cameras, lambda points: points @ matrix[:3, :3].T + matrix[:3, 3])
    return [replace(camera, rotation=scale * camera.rotation) for camera in cameras]


def _georeferenced(path: Path, cameras: list[Camera], place: Floats) -> Project:
    """Older ODM and OpenSfM itself work in east, north and up. Newer ODM works in UTM, less a whole-metre offset."""
    utm, transformation = _utm(path, place), path.with_name("geocoords_transformation.txt")
    offset = convert(place[None], WGS84, utm)[0] * (1, 1, 0)
    rewritten = path.with_name(_TOPOCENTRIC).is_file()
    if transformation.is_file() and not rewritten:
        matrix = np.loadtxt(transformation, encoding="utf-8-sig").reshape(4, 4)
        return Project(transformed(cameras, matrix), utm)
    if path.name != _TOPOCENTRIC and np.abs(offset - offset.round()).max() < 1e-3:
        offset = offset.round()
        return Project([replace(c, position=c.position + offset) for c in cameras], utm, offset=offset)
    return Project(cameras, east_north_up(*place), exported=utm)


def _utm(path: Path, place: Floats) -> Frame:
    """The zone that ODM chose, which near a border need not be the reference's own."""
    file = path.absolute().parent.parent / "odm_georeferencing/coords.txt"
    zone = re.search(r"UTM (\d+)([NS])", file.read_text(encoding="utf-8-sig")) if file.is_file() else None
    return (
        parse_frame(f"EPSG:{(32600 if zone[2] == 'N' else 32700) + int(zone[1])}", file)
        if zone
        else WGS84.map_at(place)
    )


def _cameras(part: dict[str, Any]) -> list[Camera]:
    lenses = {name: lens_of(part["cameras"][name]) for name in {shot["camera"] for shot in part["shots"].values()}}
    cameras = []
    for name, shot in part["shots"].items():
        rotation = Rotation.from_rotvec(shot["rotation"]).as_matrix()
        cameras.append(Camera(name, lenses[shot["camera"]], rotation, -rotation.T @ shot["translation"]))
    return cameras


def lens_of(camera: dict[str, Any]) -> Lens:
    """Lengths are shares of the photo's long side, from its middle."""
    if (model := camera.get("projection_type", "perspective")) not in _MODELS:
        raise ValueError(f"lens model {model} is not supported; only {', '.join(_MODELS)} are")
    width, height = int(camera["width"]), int(camera["height"])
    side, p = max(width, height), dict.fromkeys(("c_x", "c_y", "k1", "k2", "k3", "p1", "p2"), 0.0) | camera
    fx, fy = (p["focal"],) * 2 if model == "perspective" else (p["focal_x"], p["focal_y"])
    centre = (p["c_x"] * side + width / 2, p["c_y"] * side + height / 2)
    return Lens((width, height), (fx * side, fy * side), centre, (p["k1"], p["k2"], p["k3"]), (p["p1"], p["p2"]))
