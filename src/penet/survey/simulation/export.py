"""A simulated survey, written in the formats that real tools use."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import shapely
from PIL import Image
from pyproj import CRS

from penet.core.arrays import Floats, Ints
from penet.core.files import write_json
from penet.core.labelled import LabelSet
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import track
from penet.formats import coco
from penet.survey.cameras import pix4d
from penet.survey.cameras.camera import Camera, Flight
from penet.survey.labelling.views import View, box_in_frame, label_photo
from penet.survey.simulation.flight import plan_flight
from penet.survey.simulation.render import Renderer
from penet.survey.simulation.scene import CLASSES, HALF_WIDTH, Scene, build_scene
from penet.survey.simulation.settings import Simulation

FRAME = CRS.from_epsg(2180)  # Poland's national grid
ORIGIN = np.array([492000.0, 321000.0, 280.0])
STRAYS = 0.0005  # the share of the cloud that is gross noise, above and below the ground
_TRUTH_DENSITY = 400  # points a square metre from which the true boxes are taken


def write_survey(settings: Simulation, folder: Path) -> LabelSet:
    """Write images/, params/, cloud.laz, objects.geojson and truth.json into the empty `folder`."""
    scene_rng, flight_rng, photo_rng, cloud_rng = np.random.default_rng(settings.seed).spawn(4)
    scene = build_scene(settings.length, scene_rng, settings.cluttered, settings.lamps)
    cameras = plan_flight(scene, settings.width, settings.step, flight_rng)
    placed = [replace(camera, position=camera.position + ORIGIN) for camera in cameras]
    pix4d.write(folder / "params", "simulated", placed, ORIGIN, FRAME.to_wkt("WKT1_GDAL"))
    _write_cloud(folder / "cloud.laz", _scan(scene, settings, cloud_rng) + ORIGIN)
    _write_marks(folder / "objects.geojson", scene)
    truth = _write_photos(folder / "images", scene, cameras, photo_rng)
    content = coco.to_file(truth, folder / "images", folder)
    content["penet"]["image_folders"] = ["images"]
    write_json(folder / "truth.json", content | {"info": {"description": "True boxes of a simulated survey"}})
    return truth


def _scan(scene: Scene, settings: Simulation, rng: np.random.Generator) -> Floats:
    corners = np.array([[-15, -HALF_WIDTH], [scene.length + 15, HALF_WIDTH]])
    plan = rng.uniform(corners[0], corners[1], (round(settings.density * np.ptp(corners, axis=0).prod()), 2))
    ground = np.column_stack([plan, scene.ground(plan)])
    strays = ground[: round(STRAYS * len(ground))].copy()
    strays[:, 2] += rng.uniform(-3, 20, len(strays))
    points = np.vstack([ground, scene.surface(slice(None), settings.density, rng), strays])
    return np.asarray(points[np.argsort(points[:, 0])] + rng.normal(0, settings.noise, points.shape))


def _write_cloud(path: Path, points: Floats) -> None:
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = ORIGIN, np.full(3, 0.001)
    header.add_crs(FRAME)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = points.T
    cloud.write(path)


def _write_marks(path: Path, scene: Scene) -> None:
    shapes = shapely.transform([asset.mark for asset in scene.assets], lambda plan: (plan + ORIGIN[:2]).round(3))
    columns = [np.arange(1, len(shapes) + 1), np.array([asset.name for asset in scene.assets], object)]
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, ["id", "class"], geometry_type="Unknown", crs=FRAME.srs)


def _write_photos(folder: Path, scene: Scene, cameras: list[Camera], rng: np.random.Generator) -> LabelSet:
    folder.mkdir()
    renderer = Renderer(scene, cameras[0].lens, rng)
    surfaces = [scene.surface(scene.owners == index, _TRUTH_DENSITY, rng) for index in range(len(scene.assets))]
    flight, facing = Flight(cameras), defaultdict(list)
    for index, points in enumerate(surfaces):
        for position in flight.facing(points):
            facing[cameras[position]].append(index)
    images = []
    for number, camera in enumerate(track(cameras, "Rendering photos"), 1):
        photo, owners = renderer.render(camera)
        Image.fromarray(photo).save(folder / camera.photo, quality=90)
        views = [_true_view(scene, index, camera, surfaces[index], owners) for index in facing[camera]]
        images.append(label_photo(number, camera.photo, folder, camera.lens.size, [view for view in views if view]))
    places = np.reshape([asset.place for asset in scene.assets], (-1, 2)) + ORIGIN[:2]
    return LabelSet(Taxonomy.flat(CLASSES), tuple(images), {n: (x, y) for n, (x, y) in enumerate(places.tolist(), 1)})


def _true_view(scene: Scene, index: int, camera: Camera, points: Floats, owners: Ints) -> View | None:
    """Visibility comes from the rendered photo, so it does not depend on the cloud that labelling uses."""
    pixels = camera.project(points)[0]
    if (xyxy := box_in_frame(camera, pixels)) is None:
        return None
    inside = camera.in_frame(pixels)
    columns, rows = np.minimum(pixels[inside].astype(int), np.subtract(camera.lens.size, 1)).T
    visible = float((owners[rows, columns] == index).mean())
    return View(index + 1, CLASSES.index(scene.assets[index].name), xyxy, float(inside.mean()), visible)
