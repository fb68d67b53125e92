"""The cameras of a flight over the scene: one nadir strip and oblique strips from both sides."""

import numpy as np
from scipy.spatial.transform import Rotation

from penet.survey.cameras.camera import Camera, Lens
from penet.survey.simulation.scene import Scene

# A 20-megapixel drone camera with strong barrel distortion.
LENS = Lens((5472, 3648), (3651.5, 3651.5), (2722.4, 1835.9), (-0.267, 0.112, -0.033), (0.0009, -0.0003))
_STRIPS = ((0, 0, 46.0), (45, 35, 34.0), (45, 215, 34.0), (45, -50, 34.0), (45, 130, 34.0))  # tilt, heading, height


def plan_flight(scene: Scene, width: int, step: float, rng: np.random.Generator) -> list[Camera]:
    """On every strip, a photo `width` pixels wide for each `step` metres of track."""
    lens = LENS.resized((width, round(width * LENS.size[1] / LENS.size[0])))
    cameras: list[Camera] = []
    for tilt, heading, height in _STRIPS:
        for x in np.arange(rng.uniform(0, min(step, scene.length)), scene.length, step):
            angles = rng.normal((heading, 180 + tilt, 0), (18, 2, 1.5))
            to_world = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
            aim = np.array([x, rng.normal(0, 4)])
            forward = to_world[:, 2]
            position = np.append(aim, scene.ground(aim)) + forward * rng.normal(height, 2) / forward[2]
            cameras.append(Camera(f"SIM_{len(cameras) + 1:04d}.JPG", lens, to_world.T, position))
    return cameras
