"""From many small chips to little work: a few windows that hold them, laid side by side on one canvas."""

import math
from dataclasses import dataclass

import numpy as np

from penet.core.arrays import Floats, Ints, Size
from penet.core.boxes import OUTWARD, intersection, sides

TOLL = 3000  # pixels that one more window is worth: its edges see less, and it packs worse
UNIT = 16  # windows lie on this grid, in the view and on the canvas, so that they meet the network's cells alike
# A runtime tunes itself anew for every size of input, so canvases come in few.
WIDTH = 512
HEIGHT_STEP = 64
TALLEST = 2048


@dataclass(frozen=True, eq=False)
class Canvas:
    size: Size
    members: Ints  # which windows lie on it
    corners: Ints  # (N, 2): and where


def enclose(chips: Floats, size: Size) -> Floats:
    """Windows of little area in all, such that every chip's part inside `size` lies whole in one of them.

    They may pass the border a little, so that on a canvas an object at the border touches nothing of another window.
    """
    chips = chips[intersection(chips, np.array([0, 0, *size])) > 0]
    reach = np.unique(np.ceil(np.minimum(chips * OUTWARD, np.add((0, 0, *size), 4)) / UNIT) * UNIT, axis=0)
    return np.reshape(_divide(reach)[1], (-1, 4)) * OUTWARD if len(reach) else reach


def _divide(reach: Floats) -> tuple[float, list[Floats]]:
    """The cost and the windows of the cheapest division found. With x1 and y1 negated, bounds are a maximum."""
    whole = reach.max(0)
    width, height = whole[:2] + whole[2:]
    cost = float(width * height + TOLL)
    if len(reach) < 2 or cost < 3 * TOLL:
        return cost, [whole]
    ordered = reach[np.argsort(reach[:, 2:] - reach[:, :2], axis=0, kind="stable").T]  # along x, and along y
    before = np.maximum.accumulate(ordered, 1)
    after = np.maximum.accumulate(ordered[:, ::-1], 1)[:, ::-1]
    parts = np.stack([before[:, :-1], after[:, 1:]])
    costs = (parts[..., :2] + parts[..., 2:]).prod(-1).sum(0)
    too_large = width > WIDTH or height > TALLEST
    if too_large:  # near the middle, which also bounds the depth
        costs[:, : len(reach) // 8] = costs[:, len(reach) - 1 - len(reach) // 8 :] = np.inf
    axis, index = np.unravel_index(costs.argmin(), costs.shape)
    if costs[axis, index] > 1.1 * width * height and not too_large:
        return cost, [whole]
    (first, some) = _divide(ordered[axis, : index + 1])
    (second, more) = _divide(ordered[axis, index + 1 :])
    return (first + second, some + more) if too_large or first + second < cost else (cost, [whole])


def pack(windows: Floats) -> list[Canvas]:
    """The largest window first, each dropped where it comes to rest lowest."""
    if not len(windows):
        return []
    units = np.ceil(sides(windows) / UNIT).astype(int)
    width = max(WIDTH, 256 * math.ceil(units[:, 0].max() * UNIT / 256))
    columns = width // UNIT
    skylines = [[0] * (width // UNIT)]
    places = []
    for index in np.argsort(-units.prod(1), kind="stable").tolist():
        (across, down) = units[index].tolist()
        skyline = skylines[-1]
        starts = [x for x in range(columns - across + 1) if x in (0, columns - across) or skyline[x] != skyline[x - 1]]
        y, x = min((max(skyline[x : x + across]), x) for x in starts)
        if y and (y + down) * UNIT > TALLEST:
            skylines.append(skyline := [0] * columns)
            x = y = 0
        skyline[x : x + across] = [y + down] * across
        places.append((len(skylines) - 1, index, x * UNIT, y * UNIT))
    table = np.array(places)
    heights = [max(skyline) * UNIT for skyline in skylines]
    return [
        Canvas(
            (width, height + -height % HEIGHT_STEP), table[table[:, 0] == number, 1], table[table[:, 0] == number, 2:]
        )
        for number, height in enumerate(heights)
    ]
