"""Which photos are worth matching: a fixed number for each, so that the work grows with the flight's size."""

import numpy as np
from scipy.spatial import KDTree

from penet.survey.cameras.camera import Camera

NEAREST, CANDIDATES, SECTORS = 6, 60, 6
FURTHEST = 3  # times as far as the nearest ones reach
USUAL_HEIGHT = 50.0  # metres, where the tags give none
LEAST_DIP = 0.3  # a camera that looks flatter than this sine is taken to look at something no further off


def neighbours(cameras: list[Camera]) -> list[tuple[int, int]]:
    """The nearest by place and aim, and the nearest in each direction, which joins one strip to the next."""
    positions = np.array([camera.position for camera in cameras])
    axes = np.array([camera.rotation[2] for camera in cameras])
    heights = np.array([camera.above_take_off or USUAL_HEIGHT for camera in cameras]).clip(5)
    aims = positions + axes * (heights / (-axes[:, 2]).clip(LEAST_DIP))[:, None]
    views = np.hstack([positions, aims])
    ranks = range(1, min(CANDIDATES + 1, len(cameras)) + 1)
    pairs = {(index, index + 1) for index in range(len(cameras) - 1)}
    for index, (distances, found) in enumerate(zip(*KDTree(views).query(views, ranks), strict=True)):
        near = found[(found != index) & (distances <= FURTHEST * distances[: NEAREST + 1].max())]
        east, north, _ = (positions[near] - positions[index]).T
        sectors = np.floor(np.arctan2(north, east) / (2 * np.pi) * SECTORS) % SECTORS
        chosen = [*near[:NEAREST].tolist(), *near[np.unique(sectors, return_index=True)[1]].tolist()]
        pairs |= {(min(index, other), max(index, other)) for other in chosen}
    return sorted(pairs)
