"""PENet's two stages on one photo. A network is only a function here, so any runtime can supply it."""

from collections.abc import Callable

import numpy as np

from penet.core.arrays import Floats, Pixels, Size
from penet.core.boxes import Boxes, areas, centres, sides
from penet.core.images import resize, size_of, zoomed
from penet.detection.chips import grid, recentre, refine_positions
from penet.detection.fusion import fuse, inside_any, interiors
from penet.detection.scale import LONG_SIDE, Scale

Peaks = Callable[[Pixels, float], list[Boxes]]  # a batch of windows and a least score, to each window's boxes

# Validation's thresholds, and the defaults of `penet predict`.
MIN_SCORE = 0.05
CHIP_SCORE = 0.15
CHIP_OVERLAP = 0.8

WINDOW = 2304  # network pixels a side; a larger view is cut into windows
BATCH_PIXELS = 2_500_000
CUT_MARGIN = 3  # network pixels: a box this near a window's edge counts as cut by it


def propose_chips(
    cpen: Peaks, pixels: Pixels, size: Size, scale: Scale, min_score: float = CHIP_SCORE, overlap: float = CHIP_OVERLAP
) -> Floats:
    """CPEN and position refinement: chips in photo pixels, best first. `pixels` may be a reduced copy of `size`."""
    view = resize(pixels, zoomed(size, scale.overview))
    found = Boxes.concatenate(_look(cpen, view, grid(size_of(view), WINDOW, scale.chip), min_score)).best_first()
    chips = recentre(centres(found.xyxy) * np.divide(size, size_of(view)), scale.chip / scale.zoom, size)
    return chips[refine_positions(chips, overlap)]


def detect_objects(
    fpen: Peaks, pixels: Pixels, size: Size, scale: Scale, chips: Floats | None = None, min_score: float = MIN_SCORE
) -> Boxes:
    """FPEN in the chips, or everywhere if there is no CPEN, fused with FPEN on the overview."""
    view = resize(pixels, zoomed(size, scale.zoom))
    to_photo = np.divide(size, size_of(view))
    windows = None if chips is None else recentre(centres(chips) / to_photo, scale.chip, size_of(view))
    if windows is not None and areas(windows).sum() >= view.shape[0] * view.shape[1]:
        windows = None  # so many chips overlap that one pass over everything is cheaper
    fine, seen = _scan(fpen, view, windows, scale, min_score)
    overview = resize(view, zoomed(size, scale.overview))
    coarse, _ = _scan(fpen, overview, None, scale, min_score)
    fused = fuse(fine, coarse.scaled(np.divide(size_of(view), size_of(overview))), seen, LONG_SIDE / 2)
    return fused.scaled(to_photo).clipped(size)


def _scan(fpen: Peaks, view: Pixels, windows: Floats | None, scale: Scale, min_score: float) -> tuple[Boxes, Floats]:
    """The uncut boxes in `windows` (by default a grid), and the regions where none was dropped as cut."""
    size = size_of(view)
    if windows is None:
        windows = grid(size, WINDOW, min(scale.chip, WINDOW // 2))
    corners = windows[:, :2].round()
    windows = np.hstack([corners, corners + sides(windows).round()])
    found = _look(fpen, view, windows, min_score)
    clear = interiors(windows, size, CUT_MARGIN)
    uncut = [boxes[inside_any(boxes.xyxy, region)] for boxes, region in zip(found, clear, strict=True)]
    boxes = Boxes.concatenate(uncut).clipped(size)
    return boxes[areas(boxes.xyxy) > 0], interiors(windows, size, 3 * CUT_MARGIN)


def _look(network: Peaks, view: Pixels, windows: Floats, min_score: float) -> list[Boxes]:
    """Run equal windows in batches. Boxes come back in the view's pixels."""
    found: list[Boxes] = []
    step = max(1, int(BATCH_PIXELS // areas(windows).max(initial=1)))
    for start in range(0, len(windows), step):
        batch = windows[start : start + step].astype(int)
        results = network(np.stack([view[y1:y2, x1:x2] for x1, y1, x2, y2 in batch]), min_score)
        found += [boxes.shifted(window[:2]) for boxes, window in zip(results, batch, strict=True)]
    return found
