"""Geotagged flights over textured hills, as a drone's card holds them."""

import cv2
import numpy as np
from PIL import ExifTags, Image
from pyproj import Proj
from scipy.spatial.transform import Rotation

from penet.survey.cameras.camera import Camera, Lens

UTM = Proj("EPSG:32634")
ORIGIN = np.array([330_000.0, 5_760_000.0, 100.0])  # where grid north is two degrees off true north
LENS = Lens((480, 320), (320.0, 320.0), (240.0, 160.0))  # 24 mm on film
HEIGHT = 40.0
TEXEL, PERIOD = 0.1, 2048


def xmp(properties):
    attributes = " ".join(f'{name}="{value}"' for name, value in properties.items())
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description {attributes}/></rdf:RDF></x:xmpmeta>'


def save(path, pixels, place=None, packet="", **tags):
    """`place` is longitude, latitude and height. `tags` are EXIF's."""
    exif = Image.Exif()
    for name, value in tags.items():
        (exif if name in ("Software", "Orientation") else exif.get_ifd(ExifTags.IFD.Exif))[ExifTags.Base[name]] = value
    if place is not None:
        east, north, height = map(float, place)
        sexagesimal = [(abs(v) // 1, abs(v) * 60 % 60 // 1, abs(v) * 3600 % 60) for v in (north, east)]
        values = "NS"[north < 0], sexagesimal[0], "EW"[east < 0], sexagesimal[1], bytes([height < 0]), abs(height)
        exif.get_ifd(ExifTags.IFD.GPSInfo).update(enumerate(values, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif, xmp=packet.encode(), quality=92)
    return path


class Ground:
    def __init__(self, relief=1.5, slope=0.0):
        self.relief, self.slope = relief, slope
        rng = np.random.default_rng(0)
        layers = [rng.normal(size=(PERIOD // step,) * 2).astype(np.float32) for step in (4, 8, 32)]
        self.texture = 128 + 25 * sum(cv2.resize(a, (PERIOD, PERIOD), interpolation=cv2.INTER_CUBIC) for a in layers)

    def heights(self, plan):
        x, y = (plan - ORIGIN[:2]).T
        return ORIGIN[2] + self.slope * y + self.relief * (np.sin(x / 4.3 + np.sin(y / 7)) + np.sin(y / 3.1 + x / 11))

    def shades(self, plan):
        """Of (H, W, 2) places."""
        spots = ((plan - ORIGIN[:2]) / TEXEL % PERIOD).astype(np.float32)
        return cv2.remap(self.texture, spots, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP).clip(0, 255).astype("u1")

    def photo(self, camera):
        width, height = camera.lens.size
        pixels = (np.mgrid[: width // 4, : height // 4].T.reshape(-1, 2) + 0.5) * 4
        rays = np.column_stack([camera.lens.undistort(pixels), np.ones(len(pixels))]) @ camera.rotation
        reach = np.full(len(rays), HEIGHT)
        for _ in range(25):
            plan = camera.position[:2] + reach[:, None] * rays[:, :2]
            reach = (reach + (self.heights(plan) - camera.position[2]) / rays[:, 2]) / 2
        return self.shades(
            cv2.resize(plan.reshape(height // 4, width // 4, 2) - ORIGIN[:2], (width, height)) + ORIGIN[:2]
        )


def fly(folder, ground, plan, lens=LENS, gps=0.3, pitch=-90, yaws=None, gimbal=True):
    """Photograph `ground` from above each (x, y) of `plan`, heading east. Returns the true cameras.

    `gps` is the tags' error in metres, and `yaws` is added to their headings.
    """
    rng, cameras = np.random.default_rng(1), []
    for index, (x, y) in enumerate(plan):
        heading = 90 + rng.normal(0, 2)
        rotation = Rotation.from_euler("ZX", [-heading, pitch - 90], degrees=True) * Rotation.from_rotvec(
            rng.normal(0, 0.003, 3)
        )
        camera = Camera(f"DJI_{index:04d}.JPG", lens, rotation.as_matrix().T, ORIGIN + np.array([x, y, HEIGHT]))
        east, north, height = camera.position + rng.normal(0, gps, 3) * (1, 1, 0.5)
        place = UTM(east, north, inverse=True)
        yaw = heading + UTM.get_factors(*place).meridian_convergence + (0 if yaws is None else yaws[index])
        angles = {"GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": 0, "RelativeAltitude": HEIGHT}
        packet = xmp({f"drone-dji:{name}": f"{value:+.2f}" for name, value in angles.items()}) if gimbal else ""
        save(folder / camera.photo, ground.photo(camera), (*place, height), packet, FocalLengthIn35mmFilm=24)
        cameras.append(camera)
    return cameras


def ground_errors(cameras, truth, ground):
    """For each camera, the metres in plan by which it misplaces the ground at the middle of its photo."""
    errors = []
    for camera, true in zip(cameras, truth, strict=True):
        level = ground.heights(true.position[None, :2])[0]
        spots = [c.position + c.rotation[2] * (level - c.position[2]) / c.rotation[2, 2] for c in (camera, true)]
        errors.append(np.linalg.norm(spots[0] - spots[1]))
    return np.array(errors)
