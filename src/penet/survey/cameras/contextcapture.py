"""ContextCapture's BlocksExchange XML."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from penet.core.arrays import Floats
from penet.geo.frames import Frame, earth_fixed, east_north_up, parse_frame
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.documents import child, number, parsing, starts_with_tag
from penet.survey.cameras.project import Project, from_opk

_DIRECTIONS = {"Right": (1, 0, 0), "Left": (-1, 0, 0), "Down": (0, 1, 0), "Up": (0, -1, 0)}


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and starts_with_tag(path, "BlocksExchange")


def read(path: Path) -> Project:
    with parsing(path, "a BlocksExchange file"):
        root = ElementTree.parse(path).getroot()
        block, cameras = child(root, "Block"), []
        for group in block.findall("Photogroups/Photogroup"):
            posed = [photo for photo in group.findall("Photo") if _is_aligned(photo)]
            if posed:
                lens, axes = _lens(group), _axes(group.findtext("CameraOrientation", "XRightYDown").strip())
                cameras += [_camera(photo, lens, axes) for photo in posed]
        frame = _frame(root, block, path)
        if frame.is_map or frame.cartesian:
            return Project(cameras, frame)
        # Positions in degrees go with rotations from the Earth's own axes.
        return Project([replace(c, position=earth_fixed(c.position, frame)) for c in cameras], frame.geocentric())


def _is_aligned(photo: Element) -> bool:
    """Component 0 holds the photos that could not be tied in. They may still have a pose from GPS."""
    posed = all(photo.find(f"Pose/{part}") is not None for part in ("Rotation", "Center"))
    return posed and photo.findtext("Component", "1").strip() == "1"


def _frame(root: Element, block: Element, path: Path) -> Frame:
    systems = {srs.findtext("Id"): srs.findtext("Definition", "").strip() for srs in root.iter("SRS")}
    definition = systems.get(block.findtext("SRSId", ""), "")
    if definition.upper().startswith("ENU:"):
        latitude, longitude, *height = map(float, definition[4:].split(","))
        return east_north_up(longitude, latitude, sum(height))
    return parse_frame(None if definition.lower().startswith("local:") else definition, path)


def _axes(orientation: str) -> Floats:
    """From the camera axes that a name such as XRightYUp describes to x right, y down, z forward."""
    x, y = (_DIRECTIONS[word] for word in orientation.removeprefix("X").split("Y"))
    return np.column_stack([x, y, np.cross(x, y)]).astype(float)


def _camera(photo: Element, lens: Lens, axes: Floats) -> Camera:
    angles = child(photo, "Pose/Rotation")
    if angles.find("M_00") is not None:
        rotation = np.array([[number(angles, f"M_{row}{column}") for column in range(3)] for row in range(3)])
    elif angles.find("Omega") is not None:
        rotation = from_opk([number(angles, name) for name in ("Omega", "Phi", "Kappa")])
    else:
        raise ValueError("its rotations are neither matrices nor omega, phi and kappa; export it with one of those")
    position = np.array([number(photo, f"Pose/Center/{axis}") for axis in "xyz"])
    return Camera((child(photo, "ImagePath").text or "").strip(), lens, axes @ rotation, position)


def _lens(group: Element) -> Lens:
    if (model := group.findtext("CameraModelType", "Perspective").strip()) != "Perspective":
        raise ValueError(f"lens model {model} is not supported; only Perspective is")
    width, height = (int(number(group, f"ImageDimensions/{side}")) for side in ("Width", "Height"))
    if not (focal := number(group, "FocalLengthPixels", 0)):
        pixel = number(group, "PixelSize", 0) or number(group, "SensorSize") / max(width, height)
        focal = number(group, "FocalLength") / pixel
    # Its origin is the middle of the first pixel.
    cx, cy = number(group, "PrincipalPoint/x", (width - 1) / 2), number(group, "PrincipalPoint/y", (height - 1) / 2)
    k1, k2, k3, p1, p2 = (number(group, f"Distortion/{name}", 0) for name in ("K1", "K2", "K3", "P1", "P2"))
    focals, skew = (focal, focal * number(group, "AspectRatio", 1)), (number(group, "Skew", 0), 0)
    return Lens((width, height), focals, (cx + 0.5, cy + 0.5), (k1, k2, k3), (p2, p1), skew)  # P1 goes with x
