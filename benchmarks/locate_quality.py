"""`penet locate` on simulated detections: true boxes with 3 px of noise, 20% missed and 10% false.

    python benchmarks/locate_quality.py FOLDER [OFFICE_PARK]

One survey is scored as it is. Copies of it, end to end, make the large one. With the office park's folder, the boxes
of `penet labels` are located too, with their ids removed.
"""

import csv
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree
from timing import command, run

from penet.core.boxes import Boxes, sides
from penet.formats import coco
from penet.survey.cameras import pix4d, read_project

LENGTH = 480


def penet(*words, **settings):
    return run(command(*words, **settings))[0]


def spoilt(image, rng, pool):
    boxes = image.boxes[rng.random(len(image.boxes)) > 0.2]
    xyxy = np.sort((boxes.xyxy + rng.normal(0, 3, boxes.xyxy.shape)).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    false = pool[rng.integers(len(pool), size=rng.binomial(len(image.boxes), 0.1))]
    corners = rng.uniform(0, np.subtract(image.size, sides(false.xyxy)))
    xyxy = np.vstack([xyxy, np.hstack([corners, corners + sides(false.xyxy)])])
    found = Boxes(xyxy, np.r_[boxes.labels, false.labels], rng.uniform(0.4, 1, len(xyxy))).clipped(image.size)
    return replace(image, boxes=found, ignored=Boxes.empty(), objects=(), shares=())


def crowded(truth, cameras, rows):
    """As if `rows` tracks ran side by side, 6 m apart: each object is repeated as a plain upright box."""
    places = np.array([*truth.places.values()])
    corners = np.array([(x, y, z) for x in (-0.3, 0.3) for y in (-0.3, 0.3) for z in (0, 4)])
    ground = np.median([camera.position[2] for camera in cameras]) - 34
    feet = np.array(
        [
            (x, y, ground)
            for x in np.arange(*np.sort(places[[0, -1], 0]), 11.0)
            for y in places[:, 1].mean() + 6 * (np.arange(rows) - rows / 2)
        ]
    )
    images = []
    for camera, image in zip(cameras, truth.images, strict=True):
        pixels = camera.project((feet[:, None] + corners).reshape(-1, 3))[0].reshape(len(feet), 8, 2)
        pixels = pixels[camera.in_frame(pixels.reshape(-1, 2)).reshape(-1, 8).all(1)]
        pixels = pixels[np.ptp(pixels, axis=1).max(1) > 20]
        images.append(replace(image, boxes=Boxes(np.hstack([pixels.min(1), pixels.max(1)]), np.ones(len(pixels), int))))
    return replace(truth, images=tuple(images), places=dict(enumerate(feet[:, :2].tolist())))


def write_case(survey, folder, copies, rows=0):
    """Returns the true places, and the number of detections."""
    project, truth, rng = read_project(survey / "params"), coco.read(survey / "truth.json"), np.random.default_rng(0)
    truth = crowded(truth, project.cameras, rows) if rows else truth
    pool, cameras, images, places = Boxes.concatenate([image.boxes for image in truth.images]), [], [], []
    for copy in range(copies):
        shift = np.array([copy * (LENGTH + 30), 0, 0])
        places += [place + shift[:2] for place in truth.places.values()]
        for camera, image in zip(project.cameras, truth.images, strict=True):
            name = f"{copy}_{image.name}" if copy else image.name
            cameras.append(replace(camera, photo=name, position=camera.position + shift))
            images.append(replace(spoilt(image, rng, pool), id=len(images) + 1, name=name))
    pix4d.write(folder / "params", "case", cameras, project.offset, project.frame.crs.to_wkt())
    content = coco.to_file(replace(truth, images=tuple(images), places={}), survey / "images", folder)
    (folder / "detections.json").write_text(json.dumps(content))
    return np.array(places), len(images), len(content["annotations"])


def score(name, folder, places, seconds):
    with (folder / "objects.csv").open() as file:
        found = np.reshape([(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)], (-1, 2))
    errors = KDTree(found).query(places)[0]
    hits = (errors < 1).sum()
    print(
        f"{name}: {len(found)} found, {hits} of {len(places)} within 1 m; precision {hits / len(found):.3f}, "
        f"recall {hits / len(places):.3f}, median error {np.median(errors):.3f} m; {seconds:.1f} s"
    )


def office_park(park, folder):
    files = {"cameras": park / "sparse", "cloud": park / "cloud.laz"}
    penet("labels", **files, objects=park / "cars.geojson", images=park / "images", out=folder / "labels")
    content = json.loads((folder / "labels/annotations.json").read_text())
    kept = ("id", "image_id", "category_id", "bbox")
    content["annotations"] = [{key: a[key] for key in kept} for a in content["annotations"] if not a["iscrowd"]]
    (folder / "detections.json").write_text(json.dumps(content | {"penet": {}}))
    marks = shapely.from_geojson((park / "cars.geojson").read_text()).geoms
    for name, given in {"with its cloud": files, "without": {"cameras": files["cameras"]}}.items():
        seconds = penet(
            "locate", **given, detections=folder / "detections.json", images=park / "images", out=folder / "map"
        )
        score(f"office park, {name}", folder / "map", np.array([mark.centroid.coords[0] for mark in marks]), seconds)


if __name__ == "__main__":
    home = Path(sys.argv[1])
    if not (home / "survey/truth.json").exists():
        penet("simulate", seed=41, length=LENGTH, out=home / "survey")
    for case, (copies, rows) in {"simulated": (1, 0), "long": (25, 0), "large": (25, 3)}.items():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            folder = Path(scratch)
            places, photos, count = write_case(home / "survey", folder, copies, rows)
            took = penet("locate", detections=folder, cameras=folder / "params", out=folder / "map")
            score(f"{case}, {photos} photos and {count} detections", folder / "map", places, took)
    if sys.argv[2:]:
        office_park(Path(sys.argv[2]), home / "park")
