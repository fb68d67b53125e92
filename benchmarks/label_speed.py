"""`penet labels` against a plain script, side by side: nothing cached, after one mark moved, and at ten times the size.

    python benchmarks/label_speed.py FOLDER [seed=21 cluttered=true ...]

The simulated surveys are made in FOLDER on first use (2 GB), with any further settings.
`camera_offset=0,0,0` gives the time without the matching that checks cameras against cloud.
Times are of whole commands, the median of the rounds.
Memory is the peak of the proportional set size, summed over the command's processes.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import shapely
from timing import PENET, command, run

from penet.survey.cameras import pix4d, read_project

ROUNDS, COPIES, LENGTH = 3, 10, 630
# 20 M points, 300 photos, 35 objects
SURVEY = {"seed": 7, "length": LENGTH, "density": 455, "step": 10.5, "width": 5472}


def shifted(features, by, start=0):
    """GeoJSON features moved east, with ids counted on from `start`."""
    shapes = shapely.transform(
        [shapely.geometry.shape(f["geometry"]) for f in features], lambda xy: np.add(xy, (by, 0))
    )
    return [
        {
            **f,
            "geometry": shape.__geo_interface__,
            "properties": f["properties"] | {"id": f["properties"]["id"] + start},
        }
        for f, shape in zip(features, shapes, strict=True)
    ]


def repeat(small, large):
    """The survey ten times over, end to end."""
    project, marks = read_project(small / "params"), json.loads((small / "objects.geojson").read_text())
    cloud, cameras, features = laspy.read(small / "cloud.laz"), [], []
    (large / "images").mkdir(parents=True)
    with laspy.open(large / "cloud.laz", "w", header=cloud.header) as writer:
        for copy in range(COPIES):
            east = copy * (LENGTH + 30)
            writer.write_points(cloud.points)
            cloud.X = cloud.X + round((LENGTH + 30) / cloud.header.scales[0])
            features += shifted(marks["features"], east, len(features))
            for camera in project.cameras:
                name = f"{copy}_{camera.photo}"
                cameras.append(replace(camera, photo=name, position=np.add(camera.position, (east, 0, 0))))
                (large / "images" / name).symlink_to((small / "images" / camera.photo).resolve())
    pix4d.write(large / "params", "large", cameras, project.offset, project.frame.crs.to_wkt())
    (large / "objects.geojson").write_text(json.dumps(marks | {"features": features}))


def one_round(folder, watch=False):
    with tempfile.TemporaryDirectory(dir=folder) as work:
        return times_in(Path(work), folder / "small", folder / "large", watch)


def times_in(work, small, large, watch):
    def labels(survey, objects, out):
        files = {"cameras": survey / "params", "cloud": survey / "cloud.laz", "images": survey / "images"}
        words = (f"{key}={path}" for key, path in (files | {"objects": objects, "out": work / out}).items())
        return [*PENET, "labels", *words]

    marks = json.loads((small / "objects.geojson").read_text())
    marks["features"][:1] = shifted(marks["features"][:1], 0.5)
    (work / "moved.geojson").write_text(json.dumps(marks))
    commands = {
        "plain script": [sys.executable, Path(__file__).with_name("plain_labels.py"), small, work / "plain.json"],
        "penet, nothing cached": labels(small, small / "objects.geojson", "small"),
        "penet, one mark moved": labels(small, work / "moved.geojson", "small"),
        "penet, ten times the survey": labels(large, large / "objects.geojson", "large"),
    }
    figures = {name: run(words, work / "cache", watch)[watch] for name, words in commands.items()}
    unchecked = [*labels(small, small / "objects.geojson", "unchecked"), "camera_offset=0,0,0"]
    return figures | {"penet, cold, with no matching": run(unchecked, work / "empty", watch)[watch]}


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    if not (folder / "large/objects.geojson").exists():
        settings = SURVEY | dict(word.split("=") for word in sys.argv[2:])
        subprocess.run(command("simulate", **settings, out=folder / "small"), check=True)
        repeat(folder / "small", folder / "large")
    memory, rounds = one_round(folder, watch=True), [one_round(folder) for _ in range(ROUNDS)]
    seconds = {name: np.median([times[name] for times in rounds]) for name in memory}
    for name in memory:
        ratio = np.median([times["plain script"] / times[name] for times in rounds])
        print(f"{name:<30}{seconds[name]:7.2f} s {memory[name]:7.0f} MB {ratio:7.2f} times as fast as the script")
