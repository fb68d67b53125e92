"""Photos of a scene: a textured ground plane, with the rods painted over it from far to near."""

from typing import Any

import cv2
import numpy as np

from penet.core.arrays import Floats, Ints, Pixels
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.simulation.scene import CLUTTER, TRACKS, Scene

TEXEL = 0.07  # metres
BORDER = 70.0  # metres of textured ground around the track
_RAY_STEP = 8  # pixels between exact rays; the ground is smooth enough to interpolate
_SHIFT = 4  # fractional bits of OpenCV's drawing coordinates


class Renderer:
    def __init__(self, scene: Scene, lens: Lens, rng: np.random.Generator) -> None:
        self.scene, self.rng = scene, rng
        self.texture = _ground_texture(scene, rng)
        self.rays = _rays(lens)
        self.grain = rng.integers(0, 9, (lens.size[1], lens.size[0], 3), np.uint8)

    def render(self, camera: Camera) -> tuple[Pixels, Ints]:
        """The photo, and the asset that each pixel shows (or CLUTTER). Wires are too thin to hide anything."""
        scene, photo = self.scene, self._ground(camera)
        owners = np.full(photo.shape[:2], CLUTTER, np.int16)
        pixels = camera.project(scene.ends.reshape(-1, 3))[0].reshape(-1, 2, 2)
        depths = camera.to_camera(scene.ends.mean(1))[:, 2]
        with np.errstate(invalid="ignore"):
            shown = (np.abs(pixels / camera.lens.size - 0.5) < 0.6).all((1, 2))
        order = np.flatnonzero(shown)[np.argsort(-depths[shown])]
        widths = 2 * scene.radii[order] * camera.lens.focal[0] / depths[order]
        for index, width, ends in zip(order, widths, _fixed(pixels[order] - 0.5), strict=True):
            _stroke(photo, ends, width, scene.colours[index].tolist(), cv2.LINE_AA)
            if scene.radii[index] > 0.02:
                _stroke(owners, ends, width + 1, [int(scene.owners[index])], cv2.LINE_8)
        exposed = cv2.convertScaleAbs(cv2.GaussianBlur(photo, (3, 3), 0.55), alpha=self.rng.uniform(0.8, 1.15))
        return np.asarray(cv2.add(exposed, self.grain)), owners

    def _ground(self, camera: Camera) -> Pixels:
        directions = self.rays @ camera.rotation
        normal = np.append(-self.scene.slope, 1)
        reach = (camera.position @ normal) / np.maximum(-(directions @ normal), 0.02)
        texels = _texels(camera.position[:2] + directions[..., :2] * reach[..., None]).astype(np.float32)
        lookup = cv2.resize(texels, camera.lens.size)
        return np.asarray(
            cv2.remap(self.texture, lookup[..., 0], lookup[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        )


def _rays(lens: Lens) -> Floats:
    """The direction, in the camera's frame, through the middle of each block of pixels."""
    counts = [length // _RAY_STEP for length in lens.size]
    steps = [(np.arange(count) + 0.5) * length / count for count, length in zip(counts, lens.size, strict=True)]
    pixels = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)
    rays = (pixels - lens.centre) / lens.focal
    for _ in range(40):
        rays += (pixels - lens.distort(rays)) / lens.focal
    return np.column_stack([rays, np.ones(len(rays))]).reshape(counts[1], counts[0], 3)


def _texels(plan: Floats) -> Floats:
    return (plan + BORDER) / TEXEL


def _fixed(pixels: Floats) -> Any:
    """Nested lists of fixed-point coordinates."""
    return (pixels * 2**_SHIFT).round().astype(int).tolist()


def _stroke(image: Pixels | Ints, ends: list[list[int]], width: float, colour: list[float], style: int) -> None:
    if ends[0] == ends[1]:
        cv2.circle(image, ends[0], round(width / 2 * 2**_SHIFT), colour, -1, style, _SHIFT)
    else:
        cv2.line(image, ends[0], ends[1], colour, max(1, round(width - 1)), style, _SHIFT)


def _ground_texture(scene: Scene, rng: np.random.Generator) -> Pixels:
    """Grass and soil, ballast, sleepers, rails, and every rod's shadow."""
    width, height = _texels(np.array([scene.length + BORDER, BORDER])).astype(int).tolist()

    def noise(metres: float, low: int, high: int) -> Pixels:
        coarse = rng.integers(low, high, (2 + int(height * TEXEL / metres), 2 + int(width * TEXEL / metres)), np.uint8)
        return np.asarray(cv2.resize(coarse, (width, height)))

    blend = np.linspace((78, 108, 55), (150, 132, 92), 256).astype(np.uint8)
    texture = blend[noise(14, 0, 170) + noise(2.2, 0, 85)]

    def line(start: tuple[float, float], end: tuple[float, float], metres: float, colour: list[float]) -> None:
        _stroke(texture, _fixed(_texels(np.array([start, end]))), metres / TEXEL, colour, cv2.LINE_AA)

    for track in TRACKS:
        line((-BORDER, track), (scene.length + BORDER, track), 4.6, [128, 120, 112])
    for track in TRACKS:
        for x in np.arange(-BORDER, scene.length + BORDER, 0.6):
            line((x, track - 1.25), (x, track + 1.25), 0.22, [160, 155, 146])
        for rail in (track - 0.72, track + 0.72):
            line((-BORDER, rail), (scene.length + BORDER, rail), 0.1, [84, 62, 50])
    light = noise(0.2, 205, 240) + noise(0.6, 0, 16)
    sun = rng.uniform(0.4, 0.8) * np.array([np.cos(angle := rng.uniform(0, 2 * np.pi)), np.sin(angle)])
    heights = scene.ends[..., 2] - scene.ground(scene.ends[..., :2])
    shadows = _fixed(_texels(scene.ends[..., :2] + heights[..., None] * sun))
    for ends, radius in zip(shadows, scene.radii, strict=True):
        if radius > 0.02:
            _stroke(light, ends, 2 * radius / TEXEL, [150], cv2.LINE_AA)
    return np.asarray(cv2.multiply(texture, cv2.merge([light] * 3), scale=1 / 225))
