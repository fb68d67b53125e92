"""An orthomosaic of any size, read in overlapping windows."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from penet.core.arrays import Floats, Pixels, Size
from penet.core.boxes import Boxes, centres, grown
from penet.core.images import SUFFIXES
from penet.core.labelled import LabelledImage
from penet.core.rasters import Raster, open_raster
from penet.detection.chips import grid
from penet.detection.fusion import inside_any, interiors, non_maximum_suppression
from penet.detection.scale import LONG_SIDE
from penet.detection.stages import CUT_MARGIN, WINDOW
from penet.inference.detector import Detector, Found
from penet.inference.sources.base import Source, Wanted

LARGEST_PHOTO = 60_000_000  # pixels; a larger TIFF is read in windows even if it is no map
LARGEST_WINDOW = 6000  # pixels a side
MOST_WINDOWS = 1_000_000
SAMPLE = 4  # windows from which the scale is found
MOST_TRIED = 32  # for that sample


def open_mosaic(name: str, path: Path, detector: Detector) -> Mosaic | None:
    """None for a plain photo."""
    with open_raster(path) as raster:
        size = raster.size
        if raster.transform is None and math.prod(size) <= LARGEST_PHOTO and path.suffix.lower() in SUFFIXES:
            return None
        _layout(size, detector, 1)  # refuses a map that is too large before any of it is read
        closer = detector.closer or detector.closer_for(_sample(raster, detector))
        windows, overlap = _layout(size, detector, closer)
    margin = CUT_MARGIN / detector.zoom / closer
    return Mosaic(name, path, size, windows, overlap, margin, raster.transform, raster.crs, closer=closer)


def _layout(size: Size, detector: Detector, closer: float) -> tuple[Floats, int]:
    """The windows, and their overlap: as much as the largest object."""
    overlap = math.ceil(LONG_SIDE / detector.fpen.spec.scale.overview / closer)
    side = max(min(int(WINDOW / detector.zoom / closer), LARGEST_WINDOW), 2 * overlap)
    if math.prod(size) / (side - overlap) ** 2 > MOST_WINDOWS:
        raise ValueError(f"its {size[0]}x{size[1]} pixels make more than {MOST_WINDOWS} windows")
    return grid(size, side, overlap), overlap


def _sample(raster: Raster, detector: Detector) -> list[Pixels]:
    """A few windows from all over the map: of those that are tried, the ones with the surest objects."""
    windows = grid(raster.size, min(int(WINDOW / 2 / detector.zoom), LARGEST_WINDOW // 2), 0).astype(int)
    spread = np.random.default_rng(0).permutation(windows)[: 4 * MOST_TRIED].tolist()
    parts = (pixels for pixels, present in map(raster.read, spread) if present.any())
    tried = list(islice(parts, min(max(SAMPLE, len(windows) // 16), MOST_TRIED)))
    if len(tried) <= SAMPLE:
        return tried
    return heapq.nlargest(SAMPLE, tried, key=lambda part: np.sum(detector.detect(part, 1).boxes.confidence ** 4))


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

    def images(self, found: dict[int, Found]) -> list[LabelledImage]:
        """An object belongs to the window that it is most central in. Near a tie both report it, and NMS decides."""
        sure = []
        near_seams = []
        slack = 4 * self.margin
        for number, (boxes, _) in sorted(found.items()):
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
        return [LabelledImage(0, self.name, self.path, self.size, boxes.best_first(), closer=self.closer)]

    def on_map(self, points: Floats) -> Floats:
        assert self.transform is not None
        return np.asarray(points @ self.transform[:, :2].T + self.transform[:, 2])
