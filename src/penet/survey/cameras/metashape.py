"""Agisoft Metashape: an exported camera XML, or a .psx project with its .files folder."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.geo.frames import parse_frame
from penet.survey.cameras.camera import Camera, Lens, Shutter
from penet.survey.cameras.documents import array, child, number, parsing, starts_with_tag, zipped_xml
from penet.survey.cameras.project import Project

_DOCUMENT = "doc.xml"


def recognises(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix == ".psx" or (suffix == ".xml" and starts_with_tag(path, "chunk", "sensor"))


def read(path: Path) -> Project:
    with parsing(path, "Metashape cameras"):
        root = ElementTree.parse(path).getroot()
        chunk, photos = _active_chunk(path, root) if path.suffix.lower() == ".psx" else (_only_chunk(root), {})
        cameras = _cameras(chunk, photos)
    frame = parse_frame(chunk.findtext("reference"), path)
    if frame.crs is None:
        return Project(cameras, frame)
    # Whatever the chunk's CRS, Metashape works in geocentric coordinates on that CRS's own datum.
    return Project(cameras, replace(frame, heights=frame.crs.to_3d()).geocentric(), exported=frame)


def _only_chunk(root: Element) -> Element:
    if len(chunks := list(root.iter("chunk"))) != 1:
        raise ValueError(f"it holds {len(chunks)} chunks; export the cameras of one")
    return chunks[0]


def _active_chunk(path: Path, root: Element) -> tuple[Element, dict[str, str]]:
    """The chunk that was selected when the project was saved, and its photos' paths by camera id."""
    project = path.parent / root.attrib["path"].replace("{projectname}", path.stem)
    chunks = child(zipped_xml(project, _DOCUMENT), "chunks")
    active = next((entry for entry in chunks if entry.get("id") == chunks.get("active_id")), chunks[0])
    file = project.parent / active.attrib["path"]
    chunk = zipped_xml(file, _DOCUMENT)
    frame = zipped_xml(file.parent / child(chunk, "frames/frame").attrib["path"], _DOCUMENT)
    listed = frame.findall("cameras/camera[photo]")
    return chunk, {camera.attrib["camera_id"]: child(camera, "photo").attrib["path"] for camera in listed}


def _cameras(chunk: Element, photos: dict[str, str]) -> list[Camera]:
    aligned = [
        camera
        for camera in child(chunk, "cameras").iter("camera")
        if camera.find("transform") is not None and camera.get("enabled") not in ("false", "0")
    ]
    sensors = {sensor.attrib["id"]: sensor for sensor in child(chunk, "sensors")}
    lenses = {id_: _lens(sensors[id_]) for id_ in {camera.attrib["sensor_id"] for camera in aligned}}
    # Each of several components has a placement of its own. One with none is not tied to the others.
    components = {part.attrib["id"]: part for part in chunk.findall("components/component")}
    placed = {id_: part for id_, part in components.items() if part.find("transform") is not None}
    active = child(chunk, "components").get("active_id") if components else None
    placements = {id_: _placement(part) for id_, part in placed.items()} | {active: _placement(chunk)}
    # Photos that were added by folder are grouped under its name.
    folders = {camera: f"{group.get('label')}/" for group in chunk.findall("cameras/group[@label]") for camera in group}
    cameras = []
    for camera in aligned:
        if (placement := placements.get(camera.get("component_id", active) if components else None)) is not None:
            pose, (rotation, scale, shift) = array(camera, "transform", 4, 4), placement
            name = photos.get(camera.get("id", "")) or folders.get(camera, "") + camera.attrib["label"]
            lens = lenses[camera.attrib["sensor_id"]]
            position = scale * rotation @ pose[:3, 3] + shift
            cameras.append(Camera(name, lens, (rotation @ pose[:3, :3]).T, position, _shutter(camera, scale)))
    return cameras


def _shutter(camera: Element, scale: float) -> Shutter | None:
    if (motion := camera.find("rolling_shutter[rotation]")) is None:
        return None
    spin = Rotation.from_matrix(array(motion, "rotation", 3, 3)).as_rotvec()
    return Shutter(np.cross(np.eye(3), spin), scale * array(motion, "translation", 3), np.array([0.0, 1]))


def _placement(owner: Element) -> tuple[Floats, float, Floats]:
    """Rotation, scale and translation from the chunk's own axes to the world."""
    if (transform := owner.find("transform[rotation]")) is None:
        return np.eye(3), 1, np.zeros(3)
    return array(transform, "rotation", 3, 3), number(transform, "scale", 1), array(transform, "translation", 3)


def _lens(sensor: Element) -> Lens:
    if (model := sensor.get("type", "frame")) != "frame":
        raise ValueError(f"lens model {model} is not supported; only frame cameras are")
    calibration = sensor.find("calibration[@class='adjusted']")
    if calibration is None:  # a fixed calibration is never adjusted
        calibration = child(sensor, "calibration")
    p = {name: number(calibration, name, 0) for name in "cx cy b1 b2 k1 k2 k3 k4 p1 p2 p3 p4".split()}  # noqa: SIM905
    if p["p3"] or p["p4"]:
        raise ValueError("lens model frame is supported only with p3 and p4 at 0")
    width, height = (int(child(sensor, "resolution").attrib[side]) for side in ("width", "height"))
    focal, centre = number(calibration, "f"), (width / 2 + p["cx"], height / 2 + p["cy"])
    radial = (p["k1"], p["k2"], p["k3"], p["k4"])
    return Lens((width, height), (focal + p["b1"], focal), centre, radial, (p["p2"], p["p1"]), (p["b2"], 0))
