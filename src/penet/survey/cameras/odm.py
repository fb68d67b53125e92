"""What OpenDroneMap adds to OpenSfM: the shots.geojson of WebODM's download, and projects split into submodels."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.geo.frames import WGS84, Frame, convert, parse_frame
from penet.survey.cameras import opensfm
from penet.survey.cameras.camera import Camera, Lens, moved
from penet.survey.cameras.documents import parsing, read_json
from penet.survey.cameras.project import Project


def recognises(path: Path) -> bool:
    return path.name.lower() == "shots.geojson"


def read(path: Path) -> Project:
    with parsing(path, "ODM's list of shots"):
        features = read_json(path)["features"]
        files = [folder / "cameras.json" for folder in path.absolute().parents[:2]]
        if not (file := next(filter(Path.is_file, files), None)):
            raise ValueError("the lenses are in cameras.json, which is neither beside it nor in the folder above")
        lenses = read_json(file)
        matrix = opensfm.alignment(path)
        # Under `--align`, ODM multiplies each rotation vector by the matrix, which does not turn the camera.
        back = np.eye(3) if matrix is None else np.linalg.inv(matrix[:3, :3] / np.cbrt(np.linalg.det(matrix[:3, :3])))
        cameras = []
        for shot in (feature["properties"] for feature in features):
            rotation = Rotation.from_rotvec(shot["rotation"] @ back).as_matrix() @ back
            cameras.append(
                Camera(shot["filename"], _lens(shot, lenses), rotation, np.array(shot["translation"], float))
            )
        return Project(cameras, _zone(np.array(features[0]["geometry"]["coordinates"]), cameras[0].position))


def _lens(shot: dict[str, Any], lenses: dict[str, Any]) -> Lens:
    """Older files do not name the lens. In a merged project, each shot has the focal length of its own submodel."""
    alike = [lens for lens in lenses.values() if (lens["width"], lens["height"]) == (shot["width"], shot["height"])]
    named = lenses.get(shot.get("camera", "").removeprefix("v2 "))
    if not named and not alike:
        raise ValueError(f"cameras.json has no lens for {shot['filename']}")
    own = named or min(alike, key=lambda lens: abs(lens.get("focal", lens.get("focal_x")) - shot["focal"]))
    lens = opensfm.lens_of(own)
    factor = shot["focal"] * max(lens.size) / lens.focal[0]
    return replace(lens, focal=(factor * lens.focal[0], factor * lens.focal[1]))


def _zone(place: Floats, position: Floats) -> Frame:
    """The file names no CRS, but has each shot both in degrees and in UTM. Near a border the zone may be the next."""
    for step in (0, -1, 1):
        for first in (32601, 32701):
            frame = parse_frame(f"EPSG:{first + int((place[0] + 180) // 6 + step) % 60}", "ODM")
            if np.abs(convert(np.array([[*place[:2], 0]]), WGS84, frame)[0, :2] - position[:2]).max() < 1:
                return frame
    raise ValueError("its positions are in no UTM zone, as with photos that have no GPS; give reconstruction.json")


def whole_of(path: Path) -> Path | None:
    """The folder of all submodels, if `path` is in one."""
    return next((folder for folder in path.parents[:3] if folder.name == "submodels"), None)


def merged(parts: list[Project]) -> Project:
    """Each submodel has an origin of its own. A photo that several share takes its pose from the first."""
    frame = parts[0].exported or parts[0].frame
    cameras = [c for part in parts for c in moved(part.cameras, partial(convert, source=part.frame, target=frame))]
    return Project(list({camera.photo: camera for camera in cameras[::-1]}.values())[::-1], frame)
