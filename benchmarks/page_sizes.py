"""The size of each page at 10,000 objects in 1,000 classes, and the time to make, open and filter it.

usage: page_sizes.py VISDRONE_ROOT FOLDER     The photos lend real texture; the objects are random.
"""

import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import shapely
from playwright.sync_api import sync_playwright
from rasterio.transform import Affine

from penet.core.boxes import Boxes
from penet.core.images import read_image, resize
from penet.core.labelled import LabelSet
from penet.core.taxonomy import Taxonomy
from penet.datasets.kinds import kind
from penet.evaluation import coco
from penet.evaluation.analysis import Analysis
from penet.reports.evaluation import write_report
from penet.reports.maps import MapObject
from penet.reports.orthomosaic import orthomosaic_report
from penet.reports.training import training_report

OBJECTS = 10_000
NAMES = [f"class number {number}" for number in range(1000)]
SIDE = 8000  # pixels of the map
rng = np.random.default_rng(0)


def random_boxes(count, size):
    corners = rng.uniform(0, np.subtract(size, 120), (count, 2))
    return Boxes(np.hstack([corners, corners + rng.uniform(20, 120, (count, 2))]), rng.integers(len(NAMES), size=count))


def map_page(labels, folder):
    transform = Affine(0.05, 0, 5e5, 0, -0.05, 55e5)
    with rasterio.open(folder / "map.tif", "w", "GTiff", SIDE, SIDE, 3, "EPSG:32633", transform, "uint8") as file:
        for image, (x, y) in zip(labels.images, np.mgrid[:SIDE:1000, :SIDE:1000].reshape(2, -1).T, strict=False):
            pixels = resize(read_image(image.path), (1000, 1000))
            file.write(pixels.transpose(2, 0, 1), window=((y, y + 1000), (x, x + 1000)))
    boxes = random_boxes(OBJECTS, (SIDE, SIDE))
    shapes = shapely.box(*(boxes.xyxy * (0.05, -0.05, 0.05, -0.05) + (5e5, 55e5) * 2).T)
    facts = [{"score": 0.123, "x": round(shape.centroid.x, 3), "y": round(shape.centroid.y, 3)} for shape in shapes]
    objects = [MapObject(n, NAMES[label], shapes[n], "", facts[n]) for n, label in enumerate(boxes.labels)]
    return lambda: (folder / "report.html").write_text(
        orthomosaic_report("Map", [folder / "map.tif"], objects, "", None)
    )


def scores_page(labels, folder):
    def found(image):
        boxes = Boxes.concatenate([image.boxes[::2], random_boxes(len(image.boxes) // 2, image.size)])
        return replace(boxes, scores=rng.random(len(boxes)))

    detections = {image.id: found(image) for image in labels.images}
    metrics = coco.score(labels, detections) | {"split": "train"}
    return lambda: write_report(folder, metrics, metrics, Analysis(labels, detections, coco), None)


def training_page(labels, folder):
    rows = [{"step": step, "train/loss": 1 + rng.random() / step**0.2} for step in range(50, 200_001, 50)]
    for row in rows[799::800]:
        row |= {"val/AP": rng.random()} | {f"class_AP/{name}": rng.random() for name in NAMES}
    given = rows, {"step": 200_000}, {"train": labels, "val": labels}, {"crops": [], "predictions": []}
    return lambda: (folder / "report.html").write_text(training_report("Training", "", *given, None))


def main(root, out):
    os.environ["XDG_CACHE_HOME"] = str(Path(out, "cache").absolute())
    shutil.rmtree(Path(out, "cache/penet"), ignore_errors=True)
    images = kind("visdrone")(root=root).load("train").images[:500]
    images = [replace(image, boxes=random_boxes(OBJECTS // len(images), image.size)) for image in images]
    labels = LabelSet(Taxonomy.flat(NAMES), tuple(replace(image, ignored=Boxes.empty()) for image in images))
    print("page           MB  CPU s to make  to open  to filter")
    for prepare in (map_page, scores_page, training_page):
        (folder := Path(out, prepare.__name__).absolute()).mkdir(parents=True, exist_ok=True)
        make = prepare(labels, folder)
        start = time.process_time()
        make()
        made = time.process_time() - start
        file = folder / "report.html"
        print(f"{prepare.__name__:13}{file.stat().st_size / 1e6:5.1f}{made:14.1f}", *timed(file), sep="     ")


def timed(file):
    """CPU seconds of the page's own thread, up to the second frame after opening it, and after choosing a class."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent():
            page.wait_for_selector("body[data-ready]", timeout=0)
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            return next(
                m["value"] for m in meter.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
            )

        page.goto(file.as_uri(), timeout=0)
        seconds = [spent()]
        if page.locator("#class").count():
            page.select_option("#class", index=5)
            seconds.append(spent() - seconds[0])
        return [f"{value:.2f}" for value in seconds]


if __name__ == "__main__":
    main(*sys.argv[1:])
