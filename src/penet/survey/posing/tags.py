"""Where a photo's tags say that it was taken, which way it looks, and how far each can be trusted."""

from dataclasses import dataclass
from math import hypot, radians
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from penet.core.arrays import Floats
from penet.survey.cameras.camera import Guess, Lens
from penet.survey.posing.lenses import lens_of
from penet.survey.posing.metadata import Metadata, read_metadata

# Standard deviations, in metres and degrees.
GPS = (2.0, 3.0)  # in plan and in height, with no correction
BEST_GPS = 0.03  # the time of exposure and the antenna's place add to what a receiver states
GIMBAL, AIRFRAME, NO_TILT = 1.5, 5.0, 20.0
COMPASS, NO_HEADING = 4.0, 100.0

_MAKERS = ("drone-dji", "drone", "drone-skydio")  # Autel's prefix is `drone`
# Yaw, pitch and roll. The pitch is 0 at the horizon and -90 straight down.
_GIMBALS = ("drone-dji:Gimbal{}Degree", "drone:Gimbal{}Degree", "drone-parrot:Camera{}Degree")
_SKYDIO = "drone-skydio:CameraOrientationNED/{}"
_PIX4D = "Camera:{}"  # of an aircraft whose camera looks down, with the photo's top towards its nose
_FROM_NED = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])  # north, east and down to east, north and up
_LOOKING_AHEAD = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])  # from ahead, right and down to the camera's axes
_LOOKING_DOWN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_RTK_SOLUTIONS = (34, 50)  # DJI's flags for a float and a fixed one


@dataclass(frozen=True, eq=False)
class Tags:
    lens: Lens
    body: str  # the camera's make and model
    place: tuple[float, float, float]  # longitude, latitude and height
    rotation: Floats  # from east, true north and up to the camera
    guess: Guess
    above_take_off: float | None


def read_tags(path: Path) -> Tags | None:
    """None for a photo with no position."""
    tags = read_metadata(path)
    above = tags.number("drone-dji:RelativeAltitude", "drone:RelativeAltitude", "Camera:AboveGroundAltitude")
    if not (place := _place(tags, above)):
        return None
    lens, focal = lens_of(tags)
    rotation, tilt, heading = _attitude(tags)
    guess = Guess(*_accuracy(tags), radians(tilt), radians(heading), focal)
    return Tags(lens, f"{tags.text('Make')} {tags.text('Model')}", place, rotation, guess, above)


def _place(tags: Metadata, above_take_off: float | None) -> tuple[float, float, float] | None:
    """XMP has more digits than EXIF. A receiver with no fix writes zeros."""
    latitude = tags.number(*(f"{maker}:{name}" for maker in _MAKERS for name in ("GpsLatitude", "Latitude")))
    spellings = ("GpsLongitude", "GpsLongtitude", "Longitude")
    longitude = tags.number(*(f"{maker}:{name}" for maker in _MAKERS for name in spellings))
    if not latitude or not longitude:
        latitude = _degrees(tags, "GPSLatitude", "S")
        longitude = _degrees(tags, "GPSLongitude", "W")
    if latitude is None or longitude is None or not (latitude or longitude):
        return None
    height = tags.number(*(f"{maker}:AbsoluteAltitude" for maker in _MAKERS))
    if height is None and (height := tags.number("GPSAltitude")) and tags.text("GPSAltitudeRef") in ("\1", "1"):
        height = -abs(height)
    height = above_take_off if height is None else height
    if height is None or abs(latitude) > 90 or abs(longitude) > 180:
        return None
    return longitude, latitude, height


def _degrees(tags: Metadata, name: str, negative: str) -> float | None:
    if not (parts := tags.numbers(name)):
        return None
    value = sum(abs(part) / 60**index for index, part in enumerate(parts))
    return -value if parts[0] < 0 or tags.text(f"{name}Ref").upper().startswith(negative) else value


def _accuracy(tags: Metadata) -> tuple[float, float]:
    plan = tags.positive("Camera:GPSXYAccuracy", "drone-skydio:GPSXYAccuracy", "GPSHPositioningError")
    height = tags.positive("Camera:GPSZAccuracy", "drone-skydio:GPSZAccuracy")
    for maker in _MAKERS:
        east, north, up = (tags.positive(f"{maker}:RtkStd{axis}") for axis in ("Lon", "Lat", "Hgt"))
        if east and north and tags.number(f"{maker}:RtkFlag") in (None, *_RTK_SOLUTIONS):
            plan = max(east, north)
            height = up
    if not plan:
        return GPS
    return max(plan, BEST_GPS), max(height or 2 * plan, BEST_GPS)


def _attitude(tags: Metadata) -> tuple[Floats, float, float]:
    """The rotation, and the standard deviations of its tilt and its heading."""
    # Turning a photo in Windows' viewer rewrites its pixels, and leaves the angles as they were.
    compass = NO_HEADING if "Windows Photo" in tags.text("Software") else COMPASS
    for pattern in (*_GIMBALS, _SKYDIO, _PIX4D):
        yaw, pitch, roll = (tags.number(pattern.format(angle)) for angle in ("Yaw", "Pitch", "Roll"))
        if yaw is None or pitch is None or not (yaw or pitch or roll or pattern == _PIX4D):  # some write only zeros
            continue
        if pattern == _PIX4D:
            return _rotation(_LOOKING_DOWN, yaw, pitch, roll or 0), AIRFRAME, max(compass, AIRFRAME)
        rotation = _rotation(_LOOKING_AHEAD, yaw, pitch, roll or 0)
        return rotation, GIMBAL, hypot(compass, _drift(tags, rotation) / 2)
    if (yaw := tags.number("drone-dji:FlightYawDegree", "GPSImgDirection")) is None:
        return _rotation(_LOOKING_DOWN, 0, 0, 0), NO_TILT, NO_HEADING
    return _rotation(_LOOKING_DOWN, yaw, 0, 0), NO_TILT, max(compass, NO_TILT)


def _rotation(mount: Floats, yaw: float, pitch: float, roll: float) -> Floats:
    to_ned = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    return np.asarray(mount @ to_ned.T @ _FROM_NED)


def _drift(tags: Metadata, rotation: Floats) -> float:
    """Degrees between the gimbal's heading and the aircraft's. The gimbal may have panned, or lost its bearings."""
    if (nose := tags.number("drone-dji:FlightYawDegree", "drone:FlightYawDegree")) is None:
        return 0
    east, north, _ = rotation[0]
    return float(abs((np.degrees(np.arctan2(-north, east)) - nose + 180) % 360 - 180))
