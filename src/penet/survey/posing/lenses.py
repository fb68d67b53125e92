"""A photo's lens, from the best of its tags."""

import math

from penet.survey.cameras.camera import Lens
from penet.survey.posing.metadata import Metadata

# Standard deviations of the focal length, as shares of it.
CALIBRATED, NOMINAL, UNKNOWN = 0.01, 0.04, 0.3
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # in each of EXIF's units of resolution
_FILM = (36.0, 24.0)


def lens_of(tags: Metadata) -> tuple[Lens, float]:
    """The lens, and the standard deviation of its focal length."""
    equivalent = _equivalent(tags)
    is_zoomed = (tags.number("DigitalZoomRatio") or 1) > 1.01  # makers differ on whether the other tags include it
    for lens, deviation in ((_dji(tags), CALIBRATED), (_pix4d(tags), CALIBRATED), (_focal_plane(tags), NOMINAL)):
        # These count the original's pixels, and a tool that scales a photo may leave no trace of how many it had.
        if lens and (not equivalent or abs(lens.focal[0] / equivalent.focal[0] - 1) < 0.15):
            return lens, UNKNOWN if is_zoomed else deviation
    if equivalent:
        return equivalent, UNKNOWN if is_zoomed else NOMINAL
    return _pinhole(tags, max(tags.size)), UNKNOWN


def _pinhole(tags: Metadata, focal: float) -> Lens:
    return Lens(tags.size, (focal, focal), (tags.size[0] / 2, tags.size[1] / 2))


def _equivalent(tags: Metadata) -> Lens | None:
    """The equivalence is of diagonals. A frame that is wider than film is a sensor with its top and bottom cut off."""
    if not (focal := tags.positive("FocalLengthIn35mmFilm")):
        return None
    return _pinhole(tags, focal * max(math.hypot(*tags.size) / math.hypot(*_FILM), max(tags.size) / _FILM[0]))


def _reduction(tags: Metadata) -> float:
    """The photo's pixels for each of the sensor's."""
    middles = ("drone-dji:CalibratedOpticalCenterX", "drone-skydio:CalibratedOpticalCenter/X")
    if (middle := tags.positive(*middles)) and abs(2 * middle / tags.size[0] - 1) > 0.05:
        return tags.size[0] / (2 * middle)
    original = max(tags.positive("ExifImageWidth") or 0, tags.positive("ExifImageHeight") or 0)
    return max(tags.size) / original if original else 1


def _dji(tags: Metadata) -> Lens | None:
    """A calibration in pixels. DJI's has its distortion too, unless the camera has removed that."""
    scale = _reduction(tags)
    values = tags.numbers("drone-dji:DewarpData")
    if len(values) == 9 and min(values[:2]) > 0 and not tags.number("drone-dji:DewarpFlag"):
        fx, fy, x, y, k1, k2, p1, p2, k3 = values
        centre = (tags.size[0] / 2 + scale * x, tags.size[1] / 2 + scale * y)
        return Lens(tags.size, (scale * fx, scale * fy), centre, (k1, k2, k3), (p1, p2))
    focal = tags.positive("drone-dji:CalibratedFocalLength", "drone-skydio:CalibratedFocalLength/X")
    return _pinhole(tags, scale * focal) if focal else None


def _density(tags: Metadata) -> float | None:
    """Pixels in a millimetre of the sensor."""
    resolution = tags.positive("FocalPlaneXResolution")
    unit = _MILLIMETRES.get(int(tags.number("FocalPlaneResolutionUnit") or 2))
    return _reduction(tags) * resolution / unit if resolution and unit else None


def _pix4d(tags: Metadata) -> Lens | None:
    """The calibration in millimetres that Pix4D has defined for camera makers."""
    density = _density(tags)
    focal = tags.positive("Camera:PerspectiveFocalLength")
    centre = tags.numbers("Camera:PrincipalPoint")
    distortion = tags.numbers("Camera:PerspectiveDistortion")
    if not density or not focal or len(centre) != 2 or len(distortion) != 5:
        return None
    focal *= 1 if tags.text("Camera:PerspectiveFocalLengthUnits") == "px" else density
    k1, k2, k3, p1, p2 = distortion
    return Lens(tags.size, (focal, focal), (density * centre[0], density * centre[1]), (k1, k2, k3), (p1, p2))


def _focal_plane(tags: Metadata) -> Lens | None:
    density = _density(tags)
    focal = tags.positive("FocalLength")
    return _pinhole(tags, focal * density) if density and focal else None
