"""An orthomosaic of any size, read in overlapping windows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from penet.core.arrays import Floats, Pixels, Size
from penet.core.boxes import Boxes, centres, grown
from penet.core.errors import reading
from penet.core.images import PADDING, as_rgb, white_of
from penet.core.labelled import LabelledImage
from penet.detection.chips import grid
from penet.detection.fusion import inside_any, interiors, non_maximum_suppression
from penet.detection.scale import LONG_SIDE
from penet.detection.stages import CUT_MARGIN, WINDOW
from penet.inference.detector import Detector
from penet.inference.sources import Source, Wanted

LARGEST_PHOTO = 60_000_000  # pixels; a larger TIFF is read in windows even if it is no map
LARGEST_WINDOW = 6000  # pixels a side
MOST_WINDOWS = 1_000_000
CACHE_BYTES = 300 << 20  # GDAL's; its own default grows with the machine
_RGB = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    with reading(path, "a raster", rasterio.errors.RasterioError), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        with warnings.catch_warnings(action="ignore"):  # that it is no map
            # Named, because a file of another kind could point GDAL at other files or hosts.
            driver = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP"}.get(path.suffix.lower(), "GTiff")
            raster = rasterio.open(path.absolute(), driver=driver)
        with raster:
            yield raster


def open_mosaic(name: str, path: Path, detector: Detector) -> Mosaic | None:
    """None for a plain photo."""
    with opened(path) as raster:
        size, is_map = (raster.width, raster.height), not raster.transform.is_identity
        if not is_map and math.prod(size) <= LARGEST_PHOTO and raster.dtypes[0] == "uint8":
            return None
        overlap = math.ceil(
            LONG_SIDE / detector.fpen.spec.scale.overview / detector.tuning.closer
        )  # the largest object
        side = max(min(int(WINDOW / detector.zoom), LARGEST_WINDOW), 2 * overlap)
        if math.prod(size) / (side - overlap) ** 2 > MOST_WINDOWS:
            raise ValueError(f"its {size[0]}x{size[1]} pixels make more than {MOST_WINDOWS} windows")
        place = (
            (np.reshape(raster.transform[:6], (2, 3)), raster.crs and raster.crs.to_wkt()) if is_map else (None, None)
        )
    return Mosaic(name, path, size, grid(size, side, overlap), overlap, CUT_MARGIN / detector.zoom, *place)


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
        with opened(self.path) as raster:
            white = self._white(raster)
            for number, (x1, y1, x2, y2) in enumerate(self.windows.astype(int).tolist()):
                if wanted(number):
                    yield number, read_window(raster, Window(x1, y1, x2 - x1, y2 - y1), white)

    def overview(self, size: Size) -> Pixels:
        with opened(self.path) as raster:
            pixels = read_window(raster, None, self._white(raster), size)
        return np.full((size[1], size[0], 3), PADDING, np.uint8) if pixels is None else pixels

    def _white(self, raster: Any) -> float:
        """One value for all windows, from rows all over the raster."""
        if raster.dtypes[0] == "uint8":
            return 255
        rows = np.unique(np.linspace(0, raster.height - 1, 24).astype(int))
        samples = [raster.read(_bands(raster), window=Window(0, y, raster.width, 1), masked=True) for y in rows]
        return white_of(np.concatenate([sample.compressed() for sample in samples]))

    def images(self, found: dict[int, Boxes]) -> list[LabelledImage]:
        """An object belongs to the window that it is most central in. Near a tie both report it, and NMS decides."""
        sure, near_seams, slack = [], [], 4 * self.margin
        for number, boxes in sorted(found.items()):
            window = self.windows[number]
            boxes, core = boxes.shifted(window[:2]), interiors(window, self.size, self.overlap / 2)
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


def _bands(raster: Any) -> list[int]:
    if set(_RGB) <= set(raster.colorinterp):
        return [raster.colorinterp.index(colour) + 1 for colour in _RGB]
    return [1, 2, 3] if raster.count >= 3 else [1]


def read_window(raster: Any, window: Any, white: float, size: Size | None = None) -> Pixels | None:
    """RGB, grey where there is no data. None if there is none at all."""
    shape = size and size[::-1]
    present = raster.dataset_mask(window=window, out_shape=shape) > 0
    if not present.any():
        return None
    values = np.moveaxis(raster.read(_bands(raster), window=window, out_shape=shape), 0, -1)
    if raster.colorinterp[0] == ColorInterp.palette:
        values = np.array([colour for _, colour in sorted(raster.colormap(1).items())], np.uint8)[values[..., 0]]
    pixels = as_rgb(values, white)
    if not present.all():
        pixels[~present] = PADDING
    return pixels
