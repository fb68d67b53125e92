"""A site's heights on a grid, and a shaded picture of them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from penet.core.arrays import Floats, Ints, Mask, Pixels, Size
from penet.reports.backdrops import LONGEST
from penet.survey.clouds.occupancy import VOXEL, Bits, Occupancy

MOST_CELLS = 1_500_000
MOST_FINE_BRICKS = 120_000  # a larger cloud is drawn a metre at a time
GAP = 1.5  # metres without a point that still count as cloud
GROUND_SPAN = 30  # metres: what is narrower stands on the ground
_HEIGHTS = [0, 0.6, 2, 6, 15, 30]  # metres above the ground, and their colours
_COLOURS = np.array([[224, 219, 205], [214, 211, 190], [178, 194, 152], [122, 160, 128], [78, 124, 122], [62, 84, 112]])


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns run along a corridor, so that one which crosses the map at a slant needs no more cells."""

    corner: Floats  # the top left
    axes: Floats  # (2, 2): the directions in which columns and rows count up
    extent: Floats  # metres along each
    size: Size

    @classmethod
    def around(cls, plan: Floats) -> Grid:
        sample = plan[:: 1 + len(plan) // 5000]
        east, north = np.linalg.eigh(np.cov(sample.T, bias=True))[1][:, -1]
        upright = np.array([[1.0, 0], [0, -1]])
        along = np.array([[east, north], [north, -east]])
        is_slanted = np.ptp(sample @ along.T, axis=0).prod() < 0.6 * np.ptp(sample, axis=0).prod()
        axes = along if is_slanted else upright
        turned = axes @ plan.T
        return cls((turned.min(1) - 1) @ axes, axes, np.ptp(turned, axis=1) + 2, (1, 1))

    def divided(self, least_step: float, most_cells: int, longest: int = LONGEST) -> Grid:
        step = max(least_step, math.sqrt(self.extent.prod() / most_cells), float(self.extent.max()) / longest)
        columns, rows = np.ceil(self.extent / step).astype(int).tolist()
        return replace(self, size=(columns, rows))

    @property
    def step(self) -> float:
        return float((self.extent / self.size).max())

    @property
    def corners(self) -> Floats:
        """The top left, top right and bottom left."""
        return np.asarray(self.corner + np.vstack([[0, 0], self.axes * self.extent[:, None]]))

    def cells(self, plan: Floats) -> Ints:
        """(2, N): the column and row of each point."""
        places = (self.axes @ (plan - self.corner).T) * (self.size / self.extent)[:, None]
        return np.asarray(places.astype(int).clip(0, np.subtract(self.size, 1)[:, None]))

    def middles(self) -> Floats:
        """(rows, columns, 2)."""
        cells = np.stack(np.meshgrid(*map(np.arange, self.size)), -1) + 0.5
        return np.asarray(self.corner + (cells * self.extent / self.size) @ self.axes)


@dataclass(frozen=True, eq=False)
class Relief:
    grid: Grid
    heights: Floats  # the highest point of each cell, or of the nearest that has one
    present: Mask

    @classmethod
    def of(cls, points: Floats, grid: Grid) -> Relief:
        columns, rows = grid.cells(points[:, :2])
        tops = np.full(math.prod(grid.size), -np.inf, np.float32)
        np.maximum.at(tops, rows * grid.size[0] + columns, points[:, 2].astype(np.float32))
        empty = np.isinf(tops).reshape(grid.size[::-1])
        away, nearest = cv2.distanceTransformWithLabels(
            empty.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        return cls(grid, tops[~empty.ravel()][nearest.astype(int) - 1], away <= max(1, GAP / grid.step))

    @classmethod
    def of_cloud(cls, space: Occupancy) -> Relief:
        solid = space.solid()
        bricks = solid if len(solid) > 0.3 * len(space) else space  # a sparse cloud has few solid ones
        corners = bricks.corners()
        is_top = np.append((np.diff(corners[:, 0]) != 0) | (np.diff(corners[:, 1]) != 0), True)
        grid = Grid.around(corners[is_top, :2] + 0.5)
        if len(bricks) > MOST_FINE_BRICKS:
            return cls.of(_highest(corners[is_top], bricks.masks[is_top]), grid.divided(1, MOST_CELLS))
        return cls.of(_columns(corners, bricks.masks), grid.divided(VOXEL, MOST_CELLS))

    def shaded(self) -> Pixels:
        """Coloured by the height above the ground, and lit from the north-west."""
        step = self.grid.step
        smooth = cv2.GaussianBlur(self.heights, (0, 0), max(0.6, 0.4 / step))
        span = max(3, round(GROUND_SPAN / step))
        ground = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, np.ones((span | 1, span | 1), np.uint8))
        levels = np.column_stack([np.interp(np.arange(256) / 8, _HEIGHTS, channel) for channel in _COLOURS.T])
        colours = levels.astype(np.float32).take(((self.heights - ground) * 8).clip(0, 255).astype(np.uint8), 0)
        across, down = (self.grid.axes @ (0.7, -0.7) / (8 * step)).tolist()
        slope = across * cv2.Sobel(smooth, -1, 1, 0) + down * cv2.Sobel(smooth, -1, 0, 1)
        light = 0.96 + 0.25 * slope / (1 + np.abs(slope))
        return np.asarray(cv2.convertScaleAbs(colours * light[..., None]))


def _columns(corners: Floats, masks: Bits) -> Floats:
    """The top voxel in each of the bricks' 16 columns. A column is four bits of the mask."""
    columns = (masks[:, None] >> np.arange(0, 64, 4, dtype=np.uint64)).astype(np.uint8) & 15
    brick, column = np.nonzero(columns)
    levels = np.frexp(columns[brick, column].astype(np.float32))[1] - 1
    return np.asarray(corners[brick] + (np.column_stack([column >> 2, column & 3, levels]) + 0.5) * VOXEL)


def _highest(corners: Floats, masks: Bits) -> Floats:
    """The middle of each brick, at the height of its top voxel."""
    levels = np.max([level * ((masks & np.uint64(0x1111111111111111 << level)) != 0) for level in range(4)], axis=0)
    return np.asarray(corners + np.column_stack([np.full((len(masks), 2), 0.5), (levels + 0.5) * VOXEL]))
