"""An orthomosaic of any size, read in overlapping windows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from penet.core.arrays import Floats, Pixels, Size
from penet.core.boxes import Boxes, centres, grown
from penet.core.images import SUFFIXES
from penet.core.labelled import LabelledImage
from penet.core.rasters import open_raster
from penet.detection.chips import grid
from penet.detection.fusion import inside_any, interiors, non_maximum_suppression
from penet.detection.scale import LONG_SIDE
from penet.detection.stages import CUT_MARGIN, WINDOW
from penet.inference.detector import Detector
from penet.inference.sources.base import Source, Wanted

LARGEST_PHOTO = 60_000_000  # pixels; a larger TIFF is read in windows even if it is no map
LARGEST_WINDOW = 6000  # pixels a side
MOST_WINDOWS = 1_000_000


def open_mosaic(name: str, path: Path, detector: Detector) -> Mosaic | None:
    """None for a plain photo."""
    with open_raster(path) as raster:
        size = raster.size
        if raster.transform is None and math.prod(size) <= LARGEST_PHOTO and path.suffix.lower() in SUFFIXES:
            return None
        # As much as the largest object.
        overlap = math.ceil(LONG_SIDE / detector.fpen.spec.scale.overview / detector.closer)
        side = max(min(int(WINDOW / detector.zoom), LARGEST_WINDOW), 2 * overlap)
        if math.prod(size) / (side - overlap) ** 2 > MOST_WINDOWS:
            raise ValueError(f"its {size[0]}x{size[1]} pixels make more than {MOST_WINDOWS} windows")
    windows = grid(size, side, overlap)
    return Mosaic(name, path, size, windows, overlap, CUT_MARGIN / detector.zoom, raster.transform, raster.crs)


@dataclass(eq=False)
class Mosaic(Source):
    size: Size
    windows: Floats
    overlap: int
    margin: float  # pixels from a window's edge within which a box counts as cut
    transform: Floats | None  # (2, 3): from pixel-edge coordinates to the map's
    crs: str | None

    def count(self) -> int:
        return len(self.windows)

    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Pixels | None]]:
        with open_raster(self.path) as raster:
            for number, window in enumerate(self.windows.astype(int).tolist()):
                if wanted(number):
                    pixels, present = raster.read(window)
                    yield number, pixels if present.any() else None

    def overview(self, size: Size) -> Pixels:
        with open_raster(self.path) as raster:
            return raster.read(size=size)[0]

    def images(self, found: dict[int, Boxes]) -> list[LabelledImage]:
        """An object belongs to the window that it is most central in. Near a tie both report it, and NMS decides."""
        sure = []
        near_seams = []
        slack = 4 * self.margin
        for number, boxes in sorted(found.items()):
            window = self.windows[number]
            boxes = boxes.shifted(window[:2])
            core = interiors(window, self.size, self.overlap / 2)
            middles = np.tile(centres(boxes.xyxy), 2)
            own = inside_any(middles, grown(core, slack))
            own &= inside_any(boxes.xyxy, interiors(window, self.size, self.margin))
            inner = inside_any(middles, grown(core, -2 * slack))
            sure.append(boxes[own & inner])
            near_seams.append(boxes[own & ~inner])
        boxes = Boxes.concatenate([*sure, non_maximum_suppression(Boxes.concatenate(near_seams), 0.4)])
        return [LabelledImage(0, self.name, self.path, self.size, boxes.best_first())]

    def on_map(self, points: Floats) -> Floats:
        assert self.transform is not None
        return np.asarray(points @ self.transform[:, :2].T + self.transform[:, 2])
