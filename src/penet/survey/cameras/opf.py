"""Pix4Dmatic's Open Photogrammetry Format: a project.opf that lists JSON files."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from penet.geo.frames import parse_frame
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.documents import parsing, read_json
from penet.survey.cameras.project import Project, from_opk

_LOCAL = {"crs": {"definition": None}, "base_to_canonical": {"shift": [0] * 3, "scale": [1] * 3}}


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".opf"


def read(path: Path) -> Project:
    with parsing(path, "an OPF project"):
        items = read_json(path)["items"]
        calibrations = [item for item in items if item["type"] == "calibration"]
        if len(calibrations) != 1:
            raise ValueError(f"it holds {len(calibrations)} calibrations, not one")
        # Of several scene frames or sets of input cameras, the calibration's own come first.
        used = {source["id"] for source in calibrations[0].get("sources", [])}
        items = sorted(items, key=lambda item: item["id"] not in used)
        calibrated, inputs, names = (
            _resource(path, items, kind) for kind in ("calibrated-cameras", "input-cameras", "camera-list")
        )
        scene = _resource(path, items, "scene-reference-frame", _LOCAL)
        frame = parse_frame(scene["crs"]["definition"], path)
        # The processing axes are east, north and up, all in one unit, whatever order and units the CRS gives them.
        shift, scale = (np.array(scene["base_to_canonical"][name], float) for name in ("shift", "scale"))
        unit = float(frame.scales[0] / scale[0])
        sizes = {sensor["id"]: sensor["image_size_px"] for sensor in inputs["sensors"]}
        internals = {sensor["id"]: sensor["internals"] for sensor in calibrated["sensors"]}
        photos = {camera["id"]: _local(camera["uri"]) for camera in names["cameras"]}
        cameras = []
        for camera in calibrated["cameras"]:
            lens = _lens(internals[camera["sensor_id"]], sizes[camera["sensor_id"]])
            rotation = np.diag([1, -1, -1]) @ from_opk(camera["orientation_deg"])
            cameras.append(Camera(photos[camera["id"]], lens, rotation, camera["position"] - shift))
    return Project(cameras, frame if (scale == 1).all() else replace(frame, unit=unit, z_unit=unit), exported=frame)


def _local(uri: str) -> str:
    return unquote(urlsplit(uri).path)


def _resource(path: Path, items: list[Any], kind: str, default: Any = None) -> Any:
    for item in items:
        for resource in item["resources"]:
            if resource["format"] == f"application/opf-{kind}+json":
                return read_json(path.parent / _local(resource["uri"]))
    if default:
        return default
    raise ValueError(f"it lists no {kind} file")


def _lens(internals: dict[str, Any], size: list[int]) -> Lens:
    if internals["type"] != "perspective":
        raise ValueError(f"lens model {internals['type']} is not supported; only perspective is")
    focal, (cx, cy), (t1, t2) = (
        internals[k] for k in ("focal_length_px", "principal_point_px", "tangential_distortion")
    )
    return Lens((int(size[0]), int(size[1])), (focal, focal), (cx, cy), tuple(internals["radial_distortion"]), (t1, t2))
