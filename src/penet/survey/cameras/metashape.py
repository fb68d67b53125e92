"""Agisoft Metashape: an exported camera XML, or a .psx project with its .files folder."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats, Size
from penet.core.errors import some
from penet.geo.frames import parse_frame
from penet.survey.cameras.camera import Camera, Lens, Shutter, Wave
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
        cameras, notes = _cameras(chunk, photos)
    frame = parse_frame(chunk.findtext("reference"), path)
    if frame.crs is None:
        return Project(cameras, frame, notes=notes)
    # Whatever the chunk's CRS, Metashape works in geocentric coordinates on that CRS's own datum.
    return Project(cameras, replace(frame, heights=frame.crs.to_3d()).geocentric(), exported=frame, notes=notes)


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


def _cameras(chunk: Element, photos: dict[str, str]) -> tuple[list[Camera], list[str]]:
    """With notes on those that are left out. An animation's keyframes have no sensor, and laser scans a round one."""
    sensors = {sensor.attrib["id"]: sensor for sensor in child(chunk, "sensors")}
    listed = [c for c in child(chunk, "cameras").iter("camera") if c.get("sensor_id") and c.get("type") != "keyframe"]
    posed = {camera.get("id"): camera for camera in listed if camera.find("transform") is not None}
    # Of a rig, only the master camera may have a pose.
    owners = {c: c if c.find("transform") is not None else posed.get(c.get("master_id", "")) for c in listed}
    aligned = {c: owner for c, owner in owners.items() if owner is not None and c.get("enabled") not in ("false", "0")}
    sensor_of = {camera: sensors[camera.attrib["sensor_id"]] for camera in aligned}
    offset = [c for c, owner in aligned.items() if owner is not c and _is_offset(sensor_of[c])]
    others = [c for c in aligned if sensor_of[c].get("type", "frame") != "frame"]
    others = others if len(others) < len(aligned) else []  # then the lens is refused by name
    causes = {"as their rig's offsets are not read; export the cameras as OPK or COLMAP for them": offset}
    causes["as they are no frame cameras"] = others
    notes = [f"Left out, {cause}: {some([c.attrib['label'] for c in own])}." for cause, own in causes.items() if own]
    for camera in {*offset, *others}:
        del aligned[camera]
    lenses = {sensor: _lens(sensor) for sensor in {sensor_of[camera] for camera in aligned}}
    # Each of several components has a placement of its own. One with none is not tied to the others.
    components = {part.attrib["id"]: part for part in chunk.findall("components/component")}
    placed = {id_: part for id_, part in components.items() if part.find("transform") is not None}
    active = child(chunk, "components").get("active_id") if components else None
    placements = {id_: _placement(part) for id_, part in placed.items()} | {active: _placement(chunk)}
    # Photos that were added by folder are grouped under its name.
    folders = {camera: f"{group.get('label')}/" for group in chunk.findall("cameras/group[@label]") for camera in group}
    cameras = []
    for camera, owner in aligned.items():
        if (placement := placements.get(owner.get("component_id", active) if components else None)) is not None:
            pose, (rotation, scale, shift) = array(owner, "transform", 4, 4), placement
            name = photos.get(camera.get("id", "")) or folders.get(camera, "") + camera.attrib["label"]
            lens = lenses[sensor_of[camera]]
            position = scale * rotation @ pose[:3, 3] + shift
            cameras.append(Camera(name, lens, (rotation @ pose[:3, :3]).T, position, _shutter(camera, scale)))
    return cameras, notes


def _is_offset(sensor: Element) -> bool:
    """Whether it differs from its rig's master by about a pixel or more."""
    turn = array(sensor, "rotation", 3, 3) - np.eye(3) if sensor.find("rotation") is not None else 0
    shift = array(sensor, "location", 3) if sensor.find("location") is not None else 0
    return bool(np.abs(turn).max() > 5e-4 or np.abs(shift).max() > 0.02)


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
    radial = (p["k1"], p["k2"], p["k3"], p["k4"])
    if calibration.find("fx") is not None:  # PhotoScan before 1.2.5 counts from the corner
        focals = number(calibration, "fx"), number(calibration, "fy")
        skew = number(calibration, "skew", 0), 0
        return Lens((width, height), focals, (p["cx"], p["cy"]), radial, (p["p2"], p["p1"]), skew)
    focal, centre = number(calibration, "f"), (width / 2 + p["cx"], height / 2 + p["cy"])
    waves = _waves(calibration.find("corrections"), (width, height))
    return Lens((width, height), (focal + p["b1"], focal), centre, radial, (p["p2"], p["p1"]), (p["b2"], 0), waves)


def _waves(corrections: Element | None, size: Size) -> tuple[Wave, ...]:
    """The "additional corrections": three rings of frequencies, each with its cosines' x and y, then its sines'."""
    if corrections is None:
        return ()
    if corrections.get("type") != "fourier":
        raise ValueError(f"corrections of the type {corrections.get('type')} are not supported; only fourier is")
    low, high = (array(corrections, f"extent/{end}", 2) for end in ("min", "max"))
    waves = []
    for n, terms in enumerate(np.split(array(corrections, "coeffs", 48, 2), [8, 24]), 1):
        top = [(x, n) for x in range(n)]
        ring = [*top, *((n, y) for y in range(n, -n - 1, -1)), *((x, -n) for x, _ in top[:0:-1])]
        for cycles, cosine, sine in zip(ring, *np.split(terms, 2), strict=True):
            rate = 2 * np.pi * np.array(cycles) / (high - low)
            height = (cosine - 1j * sine) * np.exp(1j * rate @ (size - low - high) / 2)
            waves.append(Wave(*rate.tolist(), *height.tolist()))
    return tuple(waves)
