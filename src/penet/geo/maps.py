"""Where a map's pixels are on the ground, and laying a vector layer over it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from penet.core.arrays import Floats, Size
from penet.core.errors import UserError
from penet.geo.frames import WGS84, Frame, convert
from penet.geo.layers import Layer

LEAST_PIXEL = 1e-4  # metres; a map that names no CRS and has smaller pixels is in degrees


@dataclass(frozen=True, eq=False)
class MapGrid:
    size: Size
    transform: Floats  # (2, 3): from pixel-edge coordinates to the map's
    frame: Frame

    def to_map(self, shapes: Any) -> Any:
        return shapely.transform(shapes, self._on_map)

    def to_pixels(self, shapes: Any) -> Any:
        inverse = np.linalg.inv(self.transform[:, :2])
        return shapely.transform(shapes, lambda points: (points - self.transform[:, 2]) @ inverse.T)

    @property
    def outline(self) -> Any:
        return self.to_map(shapely.box(0, 0, *self.size))

    @cached_property
    def ground(self) -> Floats:
        """(2, 2): from steps in pixels to metres east and north, as they are on the ground in the map's middle."""
        steps = self.transform[:, :2]
        frame = self.frame if self.frame.is_stated or np.abs(steps).max() >= LEAST_PIXEL else WGS84
        if frame.crs is None:
            return steps * (frame.unit or 1)
        points = self._on_map(np.divide(self.size, 2) + np.array([[0, 0], [1, 0], [0, 1]]))
        east, north = _plan(points, frame, Frame(frame.crs.geodetic_crs)).T
        ellipsoid = frame.crs.get_geod()
        assert ellipsoid
        heading, _, length = ellipsoid.inv(east[[0, 0]], north[[0, 0]], east[1:], north[1:])
        return np.array([length * np.sin(np.radians(heading)), length * np.cos(np.radians(heading))])

    @property
    def resolution(self) -> float | None:
        """Metres a pixel. None if the map's coordinates are no place in its CRS."""
        (a, b), (c, d) = self.ground.tolist()
        side = abs(a * d - b * c) ** 0.5
        return float(f"{side:.6g}") if side > 0 else None

    def _on_map(self, points: Floats) -> Floats:
        return np.asarray(points @ self.transform[:, :2].T + self.transform[:, 2])


def laid_over(layer: Layer, frame: Frame, outline: Any, path: Path) -> Any:
    """The layer's shapes in `frame`, that of a map with this `outline`. Where one names no CRS, it has the other's.

    If none is then on the map, they are tried as the map's own coordinates, and with x and y swapped. Shapes that
    are nowhere in `frame` get no finite coordinates.
    """
    shapes = shapely.force_2d(layer.shapes)
    readings = [layer.frame] if layer.frame.crs and frame.crs else [frame]
    if layer.frame_is_assumed:  # programs write any coordinates into GeoJSON
        readings.append(frame)
    elif not layer.frame.is_stated and frame.crs:
        readings.append(WGS84)
    tried = []
    for order in ([0, 1], [1, 0]):
        for reading in readings:
            placed = shapely.transform(shapes, lambda xy: _plan(xy[:, order], reading, frame))  # noqa: B023
            is_finite = np.isfinite(shapely.bounds(placed)).all(1)
            share = shapely.intersects(outline, shapely.envelope(placed[is_finite])).sum() / len(placed)
            if share > (0.5 if order[0] else 0):
                return placed
            tried.append(placed)
    if frame.crs is None and not layer.frame.is_map:
        raise UserError(
            f"{path} is in longitude and latitude, but the map names no CRS. Put the map's CRS beside it in a .prj "
            "file, or give the layer in the map's own coordinates."
        )
    return tried[0]


def _plan(points: Floats, source: Frame, target: Frame) -> Floats:
    return convert(np.column_stack([points, np.zeros(len(points))]), source, target)[:, :2]
