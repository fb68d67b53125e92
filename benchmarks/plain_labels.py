"""The paper's method as a plain script, which `label_speed.py` races against: read all, loop over objects and photos.

    python benchmarks/plain_labels.py SURVEY OUT.json

It borrows only penet's reader of the camera file. It tests no visibility and writes no report.
"""

import json
import sys
from pathlib import Path

import CSF
import laspy
import numpy as np
import open3d
import shapely

from penet.survey.cameras import read_project


def clip(points, shape):
    if shape.geom_type == "Point":
        return points[np.hypot(points[:, 0] - shape.x, points[:, 1] - shape.y) < 5]
    x1, y1, x2, y2 = shape.bounds
    near = points[(points[:, 0] > x1) & (points[:, 0] < x2) & (points[:, 1] > y1) & (points[:, 1] < y2)]
    return near[shapely.contains_xy(shape, near[:, 0], near[:, 1])]


def clean(points):
    cloth, ground, rest = CSF.CSF(), CSF.VecInt(), CSF.VecInt()
    cloth.params.cloth_resolution = 0.5
    cloth.setPointCloud(points - points.min(0))
    cloth.do_filtering(ground, rest, False)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[np.array(rest)]))
    return np.asarray(cloud.remove_statistical_outlier(20, 2)[0].remove_radius_outlier(2, 0.25)[0].points)


def box(points, camera):
    local, lens = (points - camera.position) @ camera.rotation.T, camera.lens
    rays = local[:, :2] / local[:, 2:]
    pixels = lens.distort(rays[(local[:, 2] > 0) & (np.hypot(*rays.T) < lens.fold)])
    pixels = pixels[((pixels >= 0) & (pixels <= lens.size)).all(1)]
    return [*pixels.min(0), *pixels.max(0)] if len(pixels) else None


if __name__ == "__main__":
    survey, out = map(Path, sys.argv[1:])
    cameras, las = read_project(survey / "params").cameras, laspy.read(survey / "cloud.laz")
    cloud, boxes = np.column_stack([las.x, las.y, las.z]), []
    for feature in json.loads((survey / "objects.geojson").read_text())["features"]:
        found = clean(clip(cloud, shapely.geometry.shape(feature["geometry"])))
        for camera in cameras:
            if xyxy := box(found, camera):
                boxes.append({"photo": camera.photo, **feature["properties"], "xyxy": xyxy})
    out.write_text(json.dumps(boxes))
