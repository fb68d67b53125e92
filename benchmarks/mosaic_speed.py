"""`penet predict` on square orthomosaics that are tiled from a folder of photos: time and memory against area.

python benchmarks/mosaic_speed.py FOLDER PHOTOS FPEN CPEN
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window
from timing import command, run

from penet.core.images import find_images, read_image

TILE = 512


def write_mosaic(path, side, photos):
    parts = [read_image(photo)[-TILE:, x : x + TILE] for photo in photos[:60] for x in (0, 440)]
    place = {"crs": "EPSG:2180", "transform": rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 300_000)}
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "jpeg", "photometric": "ycbcr"}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", **place, **layout) as raster:
        for (y, x), part in zip(itertools.product(range(0, side, TILE), repeat=2), itertools.cycle(parts)):
            part = part[: side - y, : side - x]
            raster.write(np.moveaxis(part, -1, 0), window=Window(x, y, *part.shape[1::-1]))


if __name__ == "__main__":
    folder, photos, fpen, cpen = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for side in (9_487, 30_000):
        if not (path := folder / f"{side}.tif").exists():
            write_mosaic(path, side, list(find_images(photos).values()))
        with tempfile.TemporaryDirectory(dir=folder) as out:
            seconds, peak = run(command("predict", source=path, fpen=fpen, cpen=cpen, out=out), watch=True)
        print(f"{side} x {side}: {seconds:.1f} s, {1e9 * seconds / side**2:.0f} ms a megapixel, {peak:.0f} MB")
