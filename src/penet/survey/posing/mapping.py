"""Poses from matches, by COLMAP's incremental mapper and a bundle adjustment that is held to the GPS."""

import io
import tempfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pycolmap

from penet.core.arrays import Floats, Ints
from penet.core.terminal import track
from penet.survey.cameras.camera import Camera
from penet.survey.posing.database import prior_of, write_database
from penet.survey.posing.tags import NO_TILT
from penet.survey.posing.tying import Anchors, Model, deviations, tied

LEAST_PHOTOS = 3
LEAST_TIES = 20  # of a photo
VARIED = np.radians(10)  # photos whose directions spread this far reveal the focal length
WORST_SCALE = 0.15  # the standard deviation of a model's scale; photos from one spot have none
WORST_PLACE = 8.0  # metres from its GPS, besides three standard deviations, beyond which a match is false
WORST_TILT = np.radians(10)  # likewise, from its gimbal


@dataclass(frozen=True, eq=False)
class Solution:
    members: Ints  # (N,) indices of the cameras that matched
    rotations: Floats
    positions: Floats
    lenses: Floats  # (N, 3): the focal length as a share of the long side, k1 and k2. NaN where the tags' was held
    accuracies: Floats  # (N,) metres by which the tie to the map may move the ground in plan
    ties: Floats

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, **vars(self))
        return content.getvalue()


def solve(cameras: list[Camera], folder: Path) -> Solution:
    """`cameras` are as their tags give them, near the origin."""
    with tempfile.TemporaryDirectory(prefix="penet-") as scratch:
        write_database(file := Path(scratch, "matches.db"), cameras, folder)
        return solve_database(file, cameras)


def solve_database(file: Path, cameras: list[Camera]) -> Solution:
    shapes = (0,), (0, 3, 3), (0, 3), (0, 3), (0,), (0, 3)
    parts = [Solution(np.zeros(0, int), *map(np.zeros, shapes[1:]))]
    for model in sorted(_map(file, cameras), key=lambda model: -model.num_reg_images()):
        taken = np.concatenate([part.members for part in parts])
        if part := _placed(model, cameras, taken):
            parts.append(part)
    return Solution(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Solution)))


def _map(file: Path, cameras: list[Camera]) -> list[pycolmap.Reconstruction]:
    with pycolmap.Database.open(file) as database:
        calibrated = {lens.camera_id for lens in database.read_all_cameras() if _is_calibrated(lens)}
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=1,  # for the same result every time
        random_seed=0,
        extract_colors=False,
        min_model_size=LEAST_PHOTOS,
        max_num_models=len(cameras),
        structure_less_registration_fallback=False,
        # An unknown distortion bends a strip a little at each photo, until a long one is a circle.
        use_prior_position=True,
        use_robust_loss_on_prior_position=True,
        constant_cameras=calibrated,
        # Looking straight down, a longer lens and a greater height give the same photos.
        ba_refine_focal_length=False,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=8,
        # The whole is adjusted each time it has grown by half, so all those adjustments cost as much as three.
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_frames_freq=1 << 30,
        ba_global_points_freq=1 << 30,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=20,
    )
    options.mapper.init_min_num_inliers = 50
    steps = iter(track(cameras, "Posing photos"))

    def advance() -> None:
        next(steps, None)

    models = pycolmap.incremental_mapping(file, file.parent, file.parent, options, next_image_callback=advance)
    list(steps)  # which ends the bar
    return list(models.values())


def _is_calibrated(lens: pycolmap.Camera) -> bool:
    return bool(lens.model_name != "RADIAL")


def _placed(found: pycolmap.Reconstruction, cameras: list[Camera], taken: Ints) -> Solution | None:
    """On the map, without the photos that contradict their tags or are `taken`. None if most do."""
    if found.num_reg_images() < LEAST_PHOTOS or found.num_points3D() < LEAST_TIES:
        return None
    first = Anchors(_model(found), cameras).fit()
    if first.doubt[3] > WORST_SCALE:
        return None
    found.transform(pycolmap.Sim3d(first.scale, pycolmap.Rotation3d(first.rotation), first.shift))
    _adjust(found, cameras)
    if not len((model := _model(found)).ties):
        return None
    model, doubt = tied(model, cameras)
    images = [found.image(index + 1) for index in model.members.tolist()]
    is_sound = np.array([image.num_points3D >= LEAST_TIES for image in images])
    is_sound &= list(
        map(_agrees, [cameras[index] for index in model.members], model.rotations, model.positions, strict=True)
    )
    if is_sound.sum() < max(LEAST_PHOTOS, len(images) / 2):
        return None
    is_sound &= ~np.isin(model.members, taken)
    lenses = np.array([_refined(found.camera(image.camera_id)) for image in images])
    depth = np.median(model.positions[model.owners, 2] - model.ties[:, 2])
    accuracies = np.hypot([deviations(cameras[index])[0] for index in model.members], depth * np.hypot(*doubt[:2]))
    columns = model.members, model.rotations, model.positions, lenses, accuracies
    return Solution(*(column[is_sound] for column in columns), model.ties[is_sound[model.owners]])  # type: ignore[call-arg]


def _model(found: pycolmap.Reconstruction) -> Model:
    ids = sorted(found.reg_image_ids())
    images = [found.image(id_) for id_ in ids]
    points = [point for _, point in sorted(found.points3D.items())]
    return Model(
        np.array(ids) - 1,
        np.array([image.cam_from_world().rotation.matrix() for image in images]),
        np.array([image.projection_center() for image in images]),
        np.reshape([point.xyz for point in points], (-1, 3)),
        np.searchsorted(ids, [point.track.elements[0].image_id for point in points]),
    )


def _adjust(found: pycolmap.Reconstruction, cameras: list[Camera]) -> None:
    """With each position held to its GPS, which takes out the bowl that an unknown distortion gives a flight."""
    config = pycolmap.BundleAdjustmentConfig()
    priors = []
    images = [found.image(id_) for id_ in sorted(found.reg_image_ids())]
    for image in images:
        config.add_image(image.image_id)
        if _is_calibrated(found.camera(image.camera_id)):
            config.set_constant_cam_intrinsics(image.camera_id)
        priors.append(prior_of(cameras[image.image_id - 1], image))
    axes = np.array([image.viewing_direction() for image in images])
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.refine_focal_length = bool(np.linalg.norm(axes.std(0)) > VARIED)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    options.ceres.solver_options.num_threads = 1
    options.ceres.solver_options.max_num_iterations = 40
    options.ceres.solver_options.function_tolerance = 1e-5
    holding = pycolmap.PosePriorBundleAdjustmentOptions()
    holding.ceres.prior_position_loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    holding.alignment_ransac.max_error = 1e3  # the model may be bent far from the GPS until now
    holding.alignment_ransac.random_seed = 0
    pycolmap.create_pose_prior_bundle_adjuster(options, holding, config, priors, found).solve()
    pycolmap.ObservationManager(found).filter_all_points3D(max_reproj_error=2, min_tri_angle=2)


def _agrees(tagged: Camera, rotation: Floats, position: Floats) -> bool:
    """Rows of look-alikes can match a photo to the wrong place."""
    assert tagged.guess
    is_near = np.linalg.norm((position - tagged.position)[:2]) < WORST_PLACE + 3 * tagged.guess.plan
    # Only how steeply it looks: a photo may have been turned since its tags were written.
    steepness = np.arccos(np.clip([rotation[2, 2], tagged.rotation[2, 2]], -1, 1))
    is_blind = tagged.guess.tilt >= np.radians(NO_TILT)
    return bool(is_near and (is_blind or np.ptp(steepness) < WORST_TILT + 3 * tagged.guess.tilt))


def _refined(lens: pycolmap.Camera) -> Floats:
    if _is_calibrated(lens):
        return np.full(3, np.nan)
    return np.array([lens.focal_length / max(lens.width, lens.height), *lens.params[3:]])
