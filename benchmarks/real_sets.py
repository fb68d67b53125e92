"""FPEN on four real sets: its AP, and how much of that is left when the val photos are resized.

python benchmarks/real_sets.py DATA FOLDER [SET ...] [train] [scale] [KEY=VALUE ...]

DATA holds the sets by their names. With no set or part named, all run. Settings go to every training, and a run that
FOLDER has already is reused. A CPEN at FOLDER/SET-cpen guides the scale part.
"""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from timing import PENET

from penet import Detector
from penet.core.parallel import threaded_map
from penet.datasets.kinds import kind
from penet.evaluation import coco

STEPS = {"visdrone": 1500, "thermal": 600, "maritime": 600, "insulators": 600}
FACTORS = (1, 0.5, 2, 3)
MOST_PHOTOS = 35  # of val, for the resized copies


def root_of(name):
    """The insulators come with no split: the last 120 by name are val."""
    if name != "insulators":
        return data / name
    if not (lists := folder / "insulators/ImageSets/Main").exists():
        lists.mkdir(parents=True)
        for part in ("images", "labels"):
            (folder / name / part).symlink_to((data / name / part).resolve())
        stems = sorted(path.stem for path in (data / name / "images").iterdir())
        (lists / "train.txt").write_text("\n".join(stems[:-120]))
        (lists / "val.txt").write_text("\n".join(stems[-120:]))
    return folder / name


def source_of(name):
    return kind("visdrone" if name == "visdrone" else "voc")(root=root_of(name))


def train(name):
    source = source_of(name)
    values = {"data": source.name, "data.root": source.root, "steps": STEPS[name], "logger.mode": "disabled"}
    words = [f"{key}={value}" for key, value in (values | given).items()]
    run = folder / f"{name}-fpen"
    subprocess.run([*PENET, "train", "fpen", *words, f"out={run}"], check=True, stdout=subprocess.DEVNULL)
    metrics = json.loads((run / "metrics.json").read_text())
    keys = ("step", "minutes", "AP", "AP50", "AP_medium", "AP_large")
    print(name, *(f"{key} {metrics[key]:.4g}" for key in keys), sep=", ", flush=True)


def resized(image, factor):
    path = folder / "resized" / f"{factor}-{image.path.name}.jpg"
    if factor != 1 and not path.exists():
        path.parent.mkdir(exist_ok=True)
        how = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        cv2.imwrite(path, cv2.resize(cv2.imread(image.path), None, fx=factor, fy=factor, interpolation=how))
    return image.path if factor == 1 else path


def score(detector, truth, factor):
    paths = [resized(image, factor) for image in truth.images]
    start = time.perf_counter()
    found = list(threaded_map(detector, paths, detector.threads))
    milliseconds = 1000 * (time.perf_counter() - start) / len(paths)
    boxes = {image.id: own.scaled(np.full(2, 1 / factor)) for image, own in zip(truth.images, found, strict=True)}
    return f"x{factor}: {coco.score(truth, boxes)['AP']:.1f} AP, {milliseconds:.0f} ms"


def scale(name):
    truth = source_of(name).load("val")
    truth = replace(truth, images=truth.images[:: -(-len(truth.images) // MOST_PHOTOS)])
    fpen, cpen = (folder / f"{name}-{network}/best.ckpt" for network in ("fpen", "cpen"))
    for closer, factors in ((1, FACTORS[:1]), (None, FACTORS)):
        detector = Detector.load(fpen, cpen if cpen.exists() else None, many=True, closer=closer)
        detector(truth.images[0].path)
        print(
            f"{name}, closer={closer}", *(score(detector, truth, factor) for factor in factors), sep=" | ", flush=True
        )


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    given = dict(word.split("=", 1) for word in sys.argv[3:] if "=" in word)
    for part in [part for part in (train, scale) if part.__name__ in sys.argv[3:]] or (train, scale):
        for name in [word for word in sys.argv[3:] if word in STEPS] or STEPS:
            part(name)
