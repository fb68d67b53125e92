"""COLMAP's database of a flight: its lenses, its features, and the matches that agree with two-view geometry."""

from pathlib import Path

import numpy as np
import pycolmap

from penet.core.arrays import Floats
from penet.core.images import limited, turns_of
from penet.core.parallel import forked_map
from penet.core.terminal import track
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.posing.features import SIDE, Features, find_features, match
from penet.survey.posing.pairs import neighbours
from penet.survey.posing.tying import deviations

LEAST_MATCHES = 15
LOOSELY = 1.0  # metres; COLMAP ignores positions that its model, still bent, misses by many standard deviations


def write_database(file: Path, cameras: list[Camera], folder: Path) -> None:
    """Image ids count the cameras from 1. Cameras that share one `Lens` object share a calibration."""

    def extract(camera: Camera) -> Features:
        features = find_features(folder / camera.photo, camera.lens.size)
        turn = turns_of(folder / camera.photo)[1][0]  # cameras describe the stored pixels
        return Features((features.places - 0.5) @ turn + 0.5, features.descriptors)

    def keypoints(index: int) -> Floats:
        return features[index].places * limited(cameras[index].lens.size, SIDE)

    def verify(pair: tuple[int, int]) -> pycolmap.TwoViewGeometry | None:
        one, other = pair
        matches = match(features[one], features[other]).astype(np.uint32)
        if len(matches) < LEAST_MATCHES:
            return None
        options = pycolmap.TwoViewGeometryOptions(min_num_inliers=LEAST_MATCHES)
        options.ransac.random_seed = 0
        options.ransac.max_num_trials = 500
        views = lenses[id(cameras[one].lens)], keypoints(one), lenses[id(cameras[other].lens)], keypoints(other)
        return pycolmap.estimate_two_view_geometry(*views, matches, options)

    features = list(track(forked_map(extract, cameras), "Finding features", len(cameras)))
    distinct = {id(camera.lens): camera.lens for camera in cameras}
    lenses = {key: _to_colmap(lens, number) for number, (key, lens) in enumerate(distinct.items(), 1)}
    pairs = neighbours(cameras)
    geometries = list(track(forked_map(verify, pairs), "Matching photos", len(pairs)))
    with pycolmap.Database.open(file) as database, pycolmap.DatabaseTransaction(database):
        for lens in lenses.values():
            database.write_camera(lens, use_camera_id=True)
        for index, camera in enumerate(cameras):
            image = pycolmap.Image(name=str(index), camera_id=lenses[id(camera.lens)].camera_id, image_id=index + 1)
            database.write_image(image, use_image_id=True)
            database.write_pose_prior(prior_of(camera, image, LOOSELY))
            database.write_keypoints(index + 1, keypoints(index).astype(np.float32))
        for (one, other), geometry in zip(pairs, geometries, strict=True):
            if geometry and len(geometry.inlier_matches):
                database.write_two_view_geometry(one + 1, other + 1, geometry)


def prior_of(camera: Camera, image: pycolmap.Image, least: float = 0) -> pycolmap.PosePrior:
    variances = np.maximum(deviations(camera), least) ** 2
    prior = pycolmap.PosePrior(position=camera.position, position_covariance=np.diag(variances))
    prior.coordinate_system = pycolmap.PosePriorCoordinateSystem.CARTESIAN
    prior.corr_data_id = image.data_id
    return prior


def _to_colmap(lens: Lens, number: int) -> pycolmap.Camera:
    """At the size of matching, so that COLMAP's limits in pixels mean the same for every camera."""
    lens = lens.resized(limited(lens.size, SIDE))
    if any(lens.radial):
        model = "FULL_OPENCV"
        values = [*lens.focal, *lens.centre, *lens.radial[:2], *lens.tangential, lens.radial[2], 0, 0, 0]
    else:
        model = "RADIAL"
        values = [lens.focal[0], *lens.centre, 0, 0]
    width, height = lens.size
    return pycolmap.Camera(
        camera_id=number, model=model, width=width, height=height, params=values, has_prior_focal_length=True
    )
