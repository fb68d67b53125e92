"""Crops a second from one loader worker, and its memory.

    python benchmarks/loader_speed.py VISDRONE_ROOT SIMULATED_SURVEY

VisDrone's training images are repeated to the full set's 6,471. The survey should have 5472 px photos.
"""

import itertools
import sys
import time
from dataclasses import replace

import cv2
import psutil

from penet.data_modules import MRM, CocoDataModule, VisDroneDataModule
from penet.detection.recipe import Recipe

SECONDS = 4


def report(name, data, count=None, mrm=False):
    if count:
        images = tuple(itertools.islice(itertools.cycle(data.train_set.images), count))
        data.train_set = replace(data.train_set, images=images)
    if mrm:
        MRM().attach(data)
    crops, done = data.crops((0,)).stream(), 0
    list(itertools.islice(crops, 150))
    start = time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        done += bool(next(crops))
    memory = psutil.Process().memory_info().rss / 1e6
    print(f"{name:<40}{done / SECONDS:6.0f} crops of {data.spec.scale.crop} px a second, {memory:.0f} MB with torch")


if __name__ == "__main__":
    cv2.setNumThreads(0)
    report("VisDrone, fast", VisDroneDataModule("fpen", root=sys.argv[1]), 6471)
    accurate = VisDroneDataModule("fpen", Recipe.preset("accurate"), root=sys.argv[1])
    report("VisDrone, accurate, with MRM", accurate, 6471, mrm=True)
    report("20-megapixel photos, fast", CocoDataModule("fpen", root=f"{sys.argv[2]}/truth.json"))
