"""Reading any part of a file through GDAL: a map, or a photo with more bits or bands than Pillow keeps."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.transform import from_gcps
from rasterio.windows import Window

from penet.core.arrays import Floats, Mask, Pixels, Size
from penet.core.errors import reading
from penet.core.pixels import Levels, measure_levels, to_rgb

CACHE_BYTES = 300 << 20  # GDAL's; its own default grows with the machine
# Only formats that hold their own pixels: others could point GDAL at other files or hosts.
_DRIVERS = ["GTiff", "PNG", "JPEG", "BMP", "WEBP", "JP2OpenJPEG", "HFA"]
_VRT_TAGS = frozenset(
    "VRTDataset SRS GeoTransform Metadata MDI VRTRasterBand MaskBand ColorInterp NoDataValue HideNoDataValue "  # noqa: SIM905
    "Description Offset Scale UnitType ColorTable Entry OverviewList SimpleSource ComplexSource SourceFilename "
    "SourceBand SourceProperties SrcRect DstRect NODATA UseMaskBand ScaleOffset ScaleRatio".split()
)
_COLOURS = ("red", "green", "blue")
# For good, since threads open files side by side, and would end one another's `catch_warnings`.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module=__name__)


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with reading(path, "a raster", rasterio.errors.RasterioError), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        dataset = rasterio.DatasetReader(path.absolute(), driver=["VRT"] if tiles_of(path) else _DRIVERS)
        with dataset:
            sides = (path.with_suffix(suffix) for suffix in (".prj", ".PRJ"))  # GDAL passes these over for pictures
            crs = dataset.crs or dataset.gcps[1]
            side = None if crs else next(filter(Path.is_file, sides), None)
            yield Raster(dataset, rasterio.CRS.from_wkt(side.read_text("utf-8-sig")) if side else crs)


def tiles_of(path: Path) -> list[Path]:
    """The files that a VRT joins. It may hold nothing else: GDAL would fetch any address, and run any code, in it."""
    if path.suffix.lower() != ".vrt":
        return []
    with reading(path, "a VRT of local tiles, as gdalbuildvrt writes", SyntaxError, rasterio.errors.RasterioError):
        elements = list(ElementTree.parse(path).iter())
        if other := {e.tag for e in elements if e.tag not in _VRT_TAGS or "subclass" in map(str.lower, e.attrib)}:
            raise ValueError(f"it has <{min(other)}> of another kind")
        if any("://" in (e.text or "")[:12] or (e.text or "").strip().startswith("/vsi") for e in elements):
            raise ValueError("it names an address")
        tiles = {
            (path.parent if element.get("relativeToVRT") == "1" else Path.cwd()) / (element.text or ""): element.text
            for element in elements
            if element.tag == "SourceFilename"
        }
        for tile, name in tiles.items():
            if not tile.is_file() or ":" in (name or "")[2:] or "<" in (name or ""):
                raise ValueError(f"its tile {name} is no file")
            rasterio.DatasetReader(tile.absolute(), driver=_DRIVERS).close()
        if not tiles or any("sourcefilename" in map(str.lower, element.attrib) for element in elements):
            raise ValueError("it lists no tiles")
    return list(tiles)


class Raster:
    def __init__(self, dataset: Any, crs: Any) -> None:
        self._dataset = dataset
        self.size: Size = dataset.width, dataset.height
        self.crs: str | None = crs.to_wkt() if crs else None
        self.bands: int = dataset.count
        self.unit: str | None = dataset.units[0]  # of the first band's values
        # (2, 3): from pixel-edge coordinates to the map's. None if it is no map.
        self.transform: Floats | None = None
        if not dataset.transform.is_identity:
            self.transform = np.reshape(dataset.transform[:6], (2, 3))
        elif len(points := dataset.gcps[0]) > 2:
            self.transform = np.reshape(from_gcps(points)[:6], (2, 3))
        kinds = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
        self._alphas = [band for band, kind in kinds.items() if kind == ColorInterp.alpha]
        self._bands = _colour_bands(dataset, [band for band in kinds if band not in self._alphas])

    def read(
        self, xyxy: Sequence[int] | None = None, size: Size | None = None, smooth: bool = False
    ) -> tuple[Pixels, Mask]:
        """A window or all of it: RGB, and where there is data. To reach a `size`, pixels are picked, or averaged."""
        values, present = self._values(xyxy or (0, 0, *self.size), size, smooth and self._palette is None)
        return to_rgb(values, self._levels, present), present

    def band(self, xyxy: Sequence[int], size: Size | None = None) -> Floats:
        """The first band's own values in a window, with its scale and offset. NaN where there is no data."""
        values = self._dataset.read(1, masked=True, out_dtype=float, **_where(xyxy, size))
        return np.asarray(values.filled(np.nan) * self._dataset.scales[0] + self._dataset.offsets[0])

    @cached_property
    def _levels(self) -> Levels:
        def row(y: int) -> NDArray[Any]:
            values, present = self._values((0, y, self.size[0], y + 1), None)
            return np.asarray(values[present])

        dtype = np.dtype(np.uint8 if self._palette is not None else self._dataset.dtypes[0])
        return measure_levels(dtype, self.size[1], row)

    @cached_property
    def _palette(self) -> Pixels | None:
        if self._dataset.colorinterp[0] != ColorInterp.palette:
            return None
        return np.array([colour[:3] for _, colour in sorted(self._dataset.colormap(1).items())], np.uint8)

    def _values(self, xyxy: Sequence[int], size: Size | None, smooth: bool = False) -> tuple[NDArray[Any], Mask]:
        where = _where(xyxy, size)
        resampling = Resampling.average if smooth else Resampling.nearest
        values = np.moveaxis(self._dataset.read(self._bands, resampling=resampling, **where), 0, -1)
        present = np.ones(values.shape[:2], bool)
        if not {MaskFlags.all_valid, MaskFlags.alpha} & set(self._dataset.mask_flag_enums[0]):
            present = self._dataset.read_masks(self._bands, **where).any(0)
        if values.dtype.kind == "f":  # often with no tag to say so
            present &= ~np.isnan(values).all(2)
        for band in self._alphas:  # GDAL's own mask follows alpha only in files of two or four bands
            present &= self._dataset.read(band, **where) > 0
        return values if self._palette is None else self._palette.take(values[..., 0], 0, mode="clip"), present


def _where(xyxy: Sequence[int], size: Size | None) -> dict[str, Any]:
    x1, y1, x2, y2 = xyxy
    return {"window": Window(x1, y1, x2 - x1, y2 - y1), "out_shape": size and size[::-1]}


def _colour_bands(dataset: Any, bands: list[int]) -> list[int]:
    """Red, green and blue as the file names them, or else the first three; or the one band of a grey picture."""
    descriptions = [(text or "").strip().lower() for text in dataset.descriptions]
    for names in (descriptions, [kind.name for kind in dataset.colorinterp]):
        if set(_COLOURS) <= set(names):
            return [names.index(colour) + 1 for colour in _COLOURS]
    return bands[:3] if len(bands) >= 3 else bands[:1] or [1]
