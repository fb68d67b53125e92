"""A site from above: its cameras and objects, in the coordinates of a drawing."""

from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats
from penet.survey.cameras.camera import Camera

MAP_WIDTH, MAP_HEIGHT, BORDER = 1400, 520, 30


def turned_along(plan: Floats, guide: Floats) -> tuple[Floats, float]:
    """`plan` turned so that the long axis of `guide` is x, and the angle of that axis in degrees."""
    east, north = np.linalg.eigh(np.cov(guide.T))[1][:, -1] if len(guide) > 1 else (1, 0)
    east, north = (east, north) if east >= 0 else (-east, -north)
    return plan @ np.array([[east, -north], [north, east]]), float(np.degrees(np.arctan2(north, east)))


@dataclass(frozen=True)
class SiteMap:
    height: float
    cameras: list[tuple[float, ...]]  # where each is, and a step in the direction it looks
    objects: list[tuple[float, ...]]  # in the order of the marks
    bar: tuple[float, float]  # metres, and their length on the map
    north: float  # degrees clockwise from up
    width: int = MAP_WIDTH


def site_map(flight: list[Camera], places: Floats, marks: Floats) -> SiteMap:
    """Turned so that a corridor runs across the page. It spans cameras and `places`; far `marks` lie at its edge."""
    positions = np.array([camera.position[:2] for camera in flight])
    looks = np.array([camera.rotation[2, :2] / np.linalg.norm(camera.rotation[2]) for camera in flight])
    guide = np.vstack([positions, places])
    (known, angle), (marks, _), (looks, _) = (turned_along(plan, guide) for plan in (guide, marks, looks))
    low, extent = known.min(0), np.ptp(known, axis=0).clip(min=10)
    zoom = float(((np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * BORDER) / extent).min())
    size = np.array([MAP_WIDTH, extent[1] * zoom + 2 * BORDER])

    def placed(plan: Floats) -> Floats:
        return np.asarray(((plan - low - extent / 2) * (zoom, -zoom) + size / 2).clip(8, size - 8))

    metres = 10 ** np.floor(np.log10(MAP_WIDTH / 4 / zoom))
    cameras = np.hstack([placed(known[: len(positions)]), looks * (12, -12)])
    rows = (list(map(tuple, table.round(1).tolist())) for table in (cameras, placed(marks)))
    return SiteMap(round(size[1]), next(rows), next(rows), (float(metres), round(metres * zoom, 1)), round(angle, 1))
