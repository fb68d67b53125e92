"""An orthomosaic of any size, read in overlapping windows."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from penet.core.arrays import Floats, Mask, Pixels, Size
from penet.core.boxes import Boxes, centres, grown, sides
from penet.core.images import SUFFIXES, resize, zoomed
from penet.core.labelled import LabelledImage
from penet.core.rasters import Raster, open_raster
from penet.detection.chips import grid
from penet.detection.fusion import inside_any, interiors, non_maximum_suppression
from penet.detection.scale import LONG_SIDE
from penet.detection.search import RANGE
from penet.detection.stages import CUT_MARGIN, WINDOW
from penet.geo.frames import parse_frame
from penet.geo.maps import MapGrid
from penet.inference.detector import Detector, Found
from penet.inference.sources.base import Source, Wanted

LARGEST_PHOTO = 60_000_000  # pixels; a larger TIFF is read in windows even if it is no map
LARGEST_WINDOW = 6000  # pixels a side
MOST_WINDOWS = 1_000_000
SAMPLE = 4  # windows from which the scale is found
MOST_TRIED = 32  # for that sample
OVERRULING = 1.9  # times the size in training


def open_mosaic(name: str, path: Path, detector: Detector) -> Mosaic | None:
    """None for a plain photo."""
    with open_raster(path) as raster:
        size = raster.size
        if raster.transform is None and math.prod(size) <= LARGEST_PHOTO and path.suffix.lower() in SUFFIXES:
            return None
        _layout(size, detector, 1)  # refuses a map that is too large before any of it is read
        matching = None if detector.chosen_closer else _matching(raster, detector.fpen.spec.resolution, path)
        closer = detector.chosen_closer or _searched(raster, detector, matching)
        windows, overlap = _layout(size, detector, closer)
    margin = CUT_MARGIN / detector.zoom / closer
    unused = 1 / closer / max(1, detector.zoom)  # times the detail that the networks see
    shrink = max(int(unused), math.ceil(sides(windows).max() / LARGEST_WINDOW))
    place = raster.transform, raster.crs
    return Mosaic(
        name, path, size, windows, overlap, margin, *place, shrink, closer == matching, closer=closer * shrink
    )


def _matching(raster: Raster, trained: float | None, path: Path) -> float | None:
    """The `closer` at which the map has the ground resolution that the detector was `trained` at, if both are known."""
    if not trained or raster.transform is None:
        return None
    grid = MapGrid(raster.size, raster.transform, parse_frame(raster.crs, path))
    if grid.resolution is None:
        return None
    closer = float(f"{grid.resolution / trained:.3g}")
    within = min(max(closer, RANGE[0]), RANGE[1])
    return within if within == closer or grid.frame.is_stated else None  # with no CRS, its unit was only a guess


def _searched(raster: Raster, detector: Detector, matching: float | None) -> float:
    """Objects' sizes vary, and a ground resolution is measured. So only a large difference overrules `matching`."""
    start = matching or 1
    further = detector.closer or detector.closer_for(_sample(raster, detector, start))
    if matching and 1 / OVERRULING < further < OVERRULING:
        return matching
    return min(max(start * further, RANGE[0]), RANGE[1])


def _layout(size: Size, detector: Detector, closer: float) -> tuple[Floats, int]:
    """The windows, and their overlap: as much as the largest object."""
    overlap = math.ceil(LONG_SIDE / detector.fpen.spec.scale.overview / closer)
    side = max(min(int(WINDOW / detector.zoom / closer), LARGEST_WINDOW), 2 * overlap)
    if math.prod(size) / (side - overlap) ** 2 > MOST_WINDOWS:
        raise ValueError(f"its {size[0]}x{size[1]} pixels make more than {MOST_WINDOWS} windows")
    return grid(size, side, overlap), overlap


def _sample(raster: Raster, detector: Detector, closer: float) -> list[Pixels]:
    """A few windows from all over the map, enlarged by `closer`: of those tried, the ones with the surest objects."""
    side = min(int(WINDOW / 2 / detector.zoom), LARGEST_WINDOW // 2)
    windows = grid(raster.size, min(int(side / closer), LARGEST_WINDOW), 0)
    spread = np.random.default_rng(0).permutation(windows)[: 4 * MOST_TRIED]
    parts = (pixels for pixels, present in (_read(raster, window, closer) for window in spread) if present.any())
    tried = list(islice(parts, min(max(SAMPLE, len(windows) // 16), MOST_TRIED)))
    if len(tried) <= SAMPLE:
        return tried
    return heapq.nlargest(SAMPLE, tried, key=lambda part: np.sum(detector.detect(part, 1).boxes.confidence ** 4))


def _read(raster: Raster, window: Floats, zoom: float) -> tuple[Pixels, Mask]:
    width, height = sides(window).tolist()
    size = zoomed((width, height), zoom)
    pixels, present = raster.read(window.astype(int).tolist(), size if zoom < 1 else None, smooth=zoom < 1)
    return resize(pixels, size), present


@dataclass(eq=False)
class Mosaic(Source):
    size: Size
    windows: Floats
    overlap: int
    margin: float  # pixels from a window's edge within which a box counts as cut
    transform: Floats | None  # (2, 3): from pixel-edge coordinates to the map's
    crs: str | None
    shrink: int = 1  # to save memory, windows are read so many times smaller. `closer` is for what is read
    is_matched: bool = False  # whether the scale is that of its ground resolution

    def count(self) -> int:
        return len(self.windows)

    def parts(self, wanted: Wanted) -> Iterator[tuple[int, Pixels | None]]:
        with open_raster(self.path) as raster:
            for number, window in enumerate(self.windows):
                if wanted(number):
                    pixels, present = _read(raster, window, 1 / self.shrink)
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
            boxes = boxes.scaled(sides(window) / np.ceil(sides(window) * (1 / self.shrink))).shifted(window[:2])
            core = interiors(window, self.size, self.overlap / 2)
            middles = np.tile(centres(boxes.xyxy), 2)
            own = inside_any(middles, grown(core, slack))
            own &= inside_any(boxes.xyxy, interiors(window, self.size, self.margin))
            inner = inside_any(middles, grown(core, -2 * slack))
            sure.append(boxes[own & inner])
            near_seams.append(boxes[own & ~inner])
        boxes = Boxes.concatenate([*sure, non_maximum_suppression(Boxes.concatenate(near_seams), 0.4)])
        closer = (self.closer or 1) / self.shrink
        return [LabelledImage(0, self.name, self.path, self.size, boxes.best_first(), closer=closer)]

    def on_map(self, points: Floats) -> Floats:
        assert self.transform is not None
        return np.asarray(points @ self.transform[:, :2].T + self.transform[:, 2])
