"""What `penet labels` costs on a map of 30,000 px a side, and how the default area fits photos that are half marked.

python benchmarks/map_labels.py cost FOLDER PHOTOS
python benchmarks/map_labels.py area KIND ROOT
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely
from mosaic_speed import write_mosaic
from timing import command, run

from penet.core.boxes import centres
from penet.core.images import find_images
from penet.datasets.kinds import kind
from penet.formats.gis import write_layer
from penet.survey.orthomosaic.area import surroundings

SIDE = 30_000
MARKS = 10_000


def cost(folder, photos):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (orthophoto := folder / f"{SIDE}.tif").exists():
        write_mosaic(orthophoto, SIDE, list(find_images(Path(photos)).values()))
    points = np.random.default_rng(0).uniform(0, 0.05 * SIDE, (MARKS, 2)) * (1, -1) + (500_000, 300_000)
    write_layer(folder / "marks.gpkg", shapely.points(points), "Point", {"class": ["tree"] * MARKS}, "EPSG:2180")
    with tempfile.TemporaryDirectory(dir=folder) as out:
        seconds, _ = run(command("labels", orthophoto=orthophoto, objects=folder / "marks.gpkg", size=3, out=out))
        tiles = len(list(Path(out, "images").iterdir()))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{tiles} tiles: {seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} CPU s, {used.ru_maxrss / 1e3:.0f} MB")


def area(name, root):
    """The objects on the left of each photo's middling one are the marks. Those on the right must stay outside."""
    marked = taught = 0
    kept = []
    for image in kind(name)(root=root).load("val").images:
        xyxy = image.boxes.xyxy
        if len(xyxy) >= 10:
            middle = np.median(centres(xyxy)[:, 0])
            is_marked = centres(xyxy)[:, 0] < middle
            shape = surroundings(xyxy[is_marked])
            marked += is_marked.sum()
            taught += shapely.intersects_xy(shape, *centres(xyxy[~is_marked]).T).sum()
            kept.append(shape.area / shapely.union_all(shapely.box(*xyxy[is_marked].T)).area - 1)
    print(
        f"{len(kept)} photos, {marked} marks: {taught} unmarked objects ({100 * taught / marked:.1f}%) are inside. "
        f"The median background is {np.median(kept):.1f} times the boxes' area."
    )


if __name__ == "__main__":
    {"cost": cost, "area": area}[sys.argv[1]](*sys.argv[2:])
