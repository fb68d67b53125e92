"""`penet locate` on simulated rows of look-alikes: orchards and car parks on rolling ground.

    python benchmarks/locate_rows.py FOLDER [WORD ...]

Boxes have 2 px of noise and 3% of their size; 15% are missed and 10% are false. Each camera has its own error of pose.
An object counts if two photos show it whole, and is found if it is within 1 m. WORDs pick the cases that they name.
"""

import csv
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from penet.core.boxes import Boxes, areas, sides
from penet.geo.frames import Frame
from penet.survey.cameras import colmap
from penet.survey.cameras.camera import Camera, Lens

LENS = Lens((4000, 3000), (2800, 2800), (2000, 1500), (-0.05, 0.01, 0))


class Case(NamedTuple):
    kind: str = "orchard"  # or "cars", or "lattice": trees of one size on an exact grid
    metres: float = 0.1  # the standard deviations of a camera's place and angles
    degrees: float = 0.1
    cloud: bool = False
    height: float = 60
    scale: float = 1  # of the objects and their spacing
    overlap: tuple[float, float] = (0.75, 0.65)  # forward and sideways
    tilt: float = 0
    relief: float = 3  # metres
    photos: tuple[int, int] = (5, 5)  # strips, and photos in each
    seed: int = 0


CASES = {
    "orchard, cloud": Case(cloud=True),
    "orchard": Case(),
    "orchard, rough poses": Case(metres=0.5, degrees=0.5),
    "cars, cloud": Case("cars", cloud=True),
    "cars": Case("cars"),
    "cars, rough poses": Case("cars", metres=0.5, degrees=0.5),
    "cars, oblique": Case("cars", 0.2, 0.2, height=40, tilt=35),
    "lattice, cloud": Case("lattice", cloud=True, relief=0),
    "crowded": Case(scale=0.35),
    "crowded, cloud": Case(scale=0.35, cloud=True),
}


class Site(NamedTuple):
    cameras: list[Camera]  # with their errors
    boxes: list[Boxes]
    feet: np.ndarray
    counted: np.ndarray  # the objects that two photos show whole
    cloud: np.ndarray


def ground(plan, relief):
    return 100 + relief * (np.sin(plan[..., 0] / 35) + np.cos(plan[..., 1] / 45) + plan[..., 0] / 100)


def flight(case, rng):
    steps = case.height * np.divide(LENS.size, LENS.focal) * (1 - np.array(case.overlap[::-1]))
    cameras = []
    for strip, shot in np.ndindex(case.photos):
        angles = rng.normal((180 * strip, 180 + case.tilt, 0), (2, 0.5, 0.5))
        position = rng.normal((*steps * (strip, shot), 100 + case.relief + case.height), 0.3)
        rotation = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix().T
        cameras.append(Camera(f"{len(cameras):04d}.jpg", LENS, rotation, position))
    return cameras


def objects(case, cameras, rng):
    """The feet, and points all over each."""
    places = np.array([camera.position[:2] for camera in cameras])
    low, high = places.min(0) - 0.75 * case.height, places.max(0) + 0.75 * case.height
    spacing = np.multiply((2.6, 8) if case.kind == "cars" else (5, 4), case.scale)
    cells = np.mgrid[: int((high - low)[0] / spacing[0]), : int((high - low)[1] / spacing[1])].reshape(2, -1).T
    plan = low + cells * spacing
    count, vary = len(plan), case.kind != "lattice"
    if case.kind == "cars":
        plan[:, 1] += cells[:, 1] % 2 * 2.8 * case.scale  # nose to nose, between aisles
        body = [(x, y, z) for x in (-0.9, 0.9) for y, z in ((-2.2, 0), (2.2, 0), (-2.2, 0.9), (2.2, 0.9))]
        shape = np.array(body + [(x, y, 1.5) for x in (-0.7, 0.7) for y in (-1.2, 0.7)])
        sizes, kept = rng.normal(1, 0.05, (count, 1, 3)), rng.random(count) < 0.85
    else:
        shape = rng.normal(size=(60, 3))
        shape = np.vstack(
            [shape / np.linalg.norm(shape, axis=1, keepdims=True) * (1.4, 1.4, 1.3) + (0, 0, 1.9), [0] * 3]
        )
        sizes, kept = rng.normal(1, 0.1 * vary, (count, 1, 1)), rng.random(count) < 1 - 0.03 * vary
    plan += rng.normal(0, 0.12 * vary * case.scale, plan.shape)
    feet = np.column_stack([plan, ground(plan, case.relief)])
    return feet[kept], (feet[:, None] + shape * sizes * case.scale)[kept]


def simulate(case):
    rng = np.random.default_rng(case.seed)
    true = flight(case, rng)
    feet, points = objects(case, true, rng)
    views, boxes, cameras = np.zeros(len(feet), int), [], []
    for camera in true:
        near = np.flatnonzero(np.linalg.norm(feet - camera.position, axis=1) < 2.2 * case.height)
        pixels = camera.project(points[near].reshape(-1, 3))[0].reshape(len(near), -1, 2)
        whole = np.hstack([pixels.min(1), pixels.max(1)])
        xyxy = whole.clip(0, np.tile(LENS.size, 2))
        shown = (areas(xyxy) > 0.5 * areas(whole)) & (rng.random(len(near)) > 0.15)
        views[near[shown & (xyxy == whole).all(1)]] += 1
        xyxy = xyxy[shown] + rng.normal(0, np.hypot(2, 0.03 * np.tile(sides(xyxy[shown]), 2)))
        false = sides(xyxy[rng.random(len(xyxy)) < 0.1])
        corners = rng.uniform(0, LENS.size - false)
        xyxy = rng.permutation(np.vstack([xyxy, np.hstack([corners, corners + false])]))
        boxes.append(Boxes(xyxy, np.zeros(len(xyxy), int), rng.uniform(0.5, 1, len(xyxy))).clipped(LENS.size))
        turn = Rotation.from_rotvec(rng.normal(0, case.degrees, 3), degrees=True).as_matrix()
        cameras.append(Camera(camera.photo, LENS, turn @ camera.rotation, rng.normal(camera.position, case.metres)))
    plan = rng.uniform(feet.min(0)[:2], feet.max(0)[:2], (int(4 * np.ptp(feet, axis=0)[:2].prod()), 2))
    cloud = np.vstack([np.column_stack([plan, ground(plan, case.relief)]), points[:, ::3].reshape(-1, 3)])
    return Site(cameras, boxes, feet, views >= 2, cloud)


def write(site, folder):
    (folder / "cameras").mkdir()
    colmap.write(folder / "cameras", site.cameras, np.zeros((0, 3)), Frame())
    width, height = LENS.size
    images = [{"id": n, "file_name": c.photo, "width": width, "height": height} for n, c in enumerate(site.cameras)]
    annotations = [
        {"image_id": n, "category_id": 1, "bbox": bbox, "score": score}
        for n, own in enumerate(site.boxes)
        for bbox, score in zip(np.c_[own.xyxy[:, :2], sides(own.xyxy)].tolist(), own.scores.tolist(), strict=True)
    ]
    annotations = [annotation | {"id": n} for n, annotation in enumerate(annotations)]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "object"}]}
    (folder / "detections.json").write_text(json.dumps(content))
    cloud = laspy.create(point_format=0)
    cloud.x, cloud.y, cloud.z = site.cloud.T
    cloud.write(folder / "cloud.las")


def score(site, places):
    """Precision, recall and the median error. An object is found once."""
    errors, nearest = KDTree(site.feet[:, :2]).query(np.reshape(places, (-1, 2)))
    hits = np.unique(nearest[errors < 1])
    return len(hits) / max(1, len(errors)), site.counted[hits].sum() / site.counted.sum(), np.median(errors)


if __name__ == "__main__":
    from timing import command, run

    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name, case in CASES.items():
        if all(word in name for word in sys.argv[2:]):
            with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
                folder, site = Path(scratch), simulate(case)
                write(site, folder)
                files = {"cameras": folder / "cameras"} | ({"cloud": folder / "cloud.las"} if case.cloud else {})
                seconds, peak = run(command("locate", detections=folder, **files, out=folder / "map"), folder, True)
                with (folder / "map/objects.csv").open() as file:
                    places = [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]
                print(
                    f"{name}: {sum(map(len, site.boxes))} boxes, {site.counted.sum()} objects; "
                    "precision {:.3f}, recall {:.3f}, median error {:.2f} m; ".format(*score(site, places))
                    + f"{seconds:.1f} s, {peak:.0f} MB"
                )
