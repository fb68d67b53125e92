"""Bringing the cameras onto the cloud where the photos show clearly how, and refusing where they show only a misfit."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from penet.core import cache
from penet.core.arrays import Floats
from penet.core.errors import UserError
from penet.survey.cameras.camera import Camera
from penet.survey.cameras.photos import Matched
from penet.survey.clouds.scan import Scan
from penet.survey.georeference.likeness import Likeness
from penet.survey.georeference.misfit import Misfit, measure
from penet.survey.georeference.moves import Move
from penet.survey.georeference.reconcile import Reconciled
from penet.survey.georeference.settings import Georeference

LEAST_BEND = 0.002  # of a photo's long side: less distortion moves no box by much
MATTERS = 0.5  # metres of a misfit that is refused if it cannot be corrected
STATED = 1.5  # metres by which a stated height offset is improved on; beyond that, the user's word stands
TAKE_OFF = 3.0  # metres by which a take-off height may miss the cloud's ground
_NO_TIES = np.zeros((0, 3))
_REMEDY = "Compare a landmark in both, and set camera_offset= to the metres east,north,up to add to the cameras."


@dataclass(frozen=True, eq=False)
class Aligned:
    cameras: list[Camera]  # `matched.cameras` itself, if nothing changed
    ties: Floats  # the site's, moved with them
    notes: list[str]


def align(matched: Matched, scan: Scan, site: Reconciled, settings: Georeference, exact: bool = False) -> Aligned:
    """The cameras, turned as the photos show and moved onto the cloud. If `exact`, they may not rest on GPS alone."""
    is_stated = settings.camera_offset is not None
    if all(camera.guess for camera in matched.cameras) and not is_stated and settings.height_offset is None:
        return by_take_off(matched.cameras, scan.space.level_near)
    cameras, misfit = _examine(matched, scan, site, is_stated)
    if site.doubt:
        raise height_error(site.doubt, misfit.move.shift[2] if misfit and misfit.size else None)
    if misfit is None:
        return Aligned(cameras, site.ties, [])
    east, north, up = misfit.move.shift
    figure = f"{east:+.2f} m east, {north:+.2f} m north and {up:+.2f} m up"
    if settings.height_offset is not None and abs(up) > STATED:
        return Aligned(cameras, site.ties, [f"height_offset= was kept, though the photos ask for a further {figure}."])
    notes = []
    if not misfit.is_plan_clear:
        if misfit.is_plan_off and misfit.size > MATTERS:
            raise UserError(
                f"The cameras are off the cloud, by perhaps {misfit.size:.1f} m, and it has too little shape to say "
                f"which way. A rough guess moves them {figure}. {_REMEDY}"
            )
        if exact and site.accuracy > MATTERS:
            height = f" The cameras seem to need {up:+.2f} m in height." if misfit.is_height_clear else ""
            raise UserError(
                f"The photos' GPS is good to about {site.accuracy:.1f} m, and the cloud has too little shape or colour "
                f"to fit them to.{height} {_REMEDY}"
            )
        if misfit.size > MATTERS and not site.photos and settings.height_offset is None:
            doubt = "The cameras and the cloud seem to have different height datums, and cannot be compared in plan."
            raise height_error(doubt, up)
        notes.append("The photos could not show whether the cameras and the cloud agree in plan.")
        if not site.photos:
            return Aligned(cameras, site.ties, notes)
        if not misfit.is_height_clear and settings.height_offset is None:
            return by_take_off(cameras, scan.space.level_near, site.ties)
    if not misfit.size:
        return Aligned(cameras, site.ties, notes)
    moved = misfit.cameras or [misfit.move.camera(camera) for camera in cameras]
    note = f"The cameras were moved {figure} to fit the cloud{_besides(misfit)}. camera_offset=0,0,0 prevents that."
    return Aligned(moved, misfit.move(site.ties), [note, *notes])


def _besides(misfit: Misfit) -> str:
    turn, growth = np.degrees(np.linalg.norm(misfit.move.values[3:6])), misfit.move.values[6]
    return f", turned by {turn:.2f} degrees and scaled by {growth:+.2%}" if turn or growth else ""


def height_error(doubt: str, offset: float | None = None) -> UserError:
    found = f" The photos fit the cloud with the cameras about {offset:+.1f} m higher." if offset else ""
    return UserError(
        f"{doubt}{found} Export both with one datum, or set height_offset= to the metres to add to the cameras' "
        "heights, which may be 0."
    )


def digest(cameras: list[Camera]) -> str:
    shutters = [array for camera in cameras if camera.shutter for array in vars(camera.shutter).values()]
    return cache.key(_poses(cameras), [camera.lens for camera in cameras], *shutters)


def _poses(cameras: list[Camera]) -> Floats:
    return np.array([(*camera.rotation, camera.position) for camera in cameras])


def _examine(matched: Matched, scan: Scan, site: Reconciled, is_stated: bool) -> tuple[list[Camera], Misfit | None]:
    """The cameras as the photos are turned, and their misfit: None if it `is_stated`, or there are no photos."""
    shown = [matched.otherwise.get(index, camera) for index, camera in enumerate(matched.cameras)]
    photos = {index: matched.folder / camera.photo for index, camera in enumerate(shown) if not camera.guess}
    photos = {index: photo for index, photo in photos.items() if photo.is_file()}
    if not photos:
        return matched.cameras, None

    def examined() -> bytes:
        among = [index for index in photos if index in matched.otherwise] or list(photos)
        likeness = Likeness(matched.cameras, matched.folder, scan.space, among, list(photos))
        is_turned = bool(matched.otherwise) and not site.photos and likeness.prefers(shown, matched.cameras)
        cameras = shown if is_turned else matched.cameras
        if not site.photos:
            _check_distortion(likeness, cameras, matched.folder, next(iter(photos.values())))
        if is_stated:
            return json.dumps([is_turned, None]).encode()
        found = measure(cameras, matched.folder, site, scan.space, likeness.offset(cameras))
        fields = vars(found) | {"move": vars(found.move), "cameras": found.cameras and _poses(found.cameras)}
        return json.dumps([is_turned, fields], default=lambda array: array.tolist()).encode()

    key = cache.key("alignment", scan.key, digest(shown), is_stated, site.ties, *photos.values())
    is_turned, fields = json.loads(cache.remember(key, examined))
    cameras = shown if is_turned else matched.cameras
    if fields is None:
        return cameras, None
    move = Move(*map(np.array, fields["move"].values()))
    own = fields["cameras"] and [
        replace(camera, rotation=pose[:3], position=pose[3])
        for camera, pose in zip(cameras, np.array(fields["cameras"]), strict=True)
    ]
    return cameras, Misfit(**fields | {"move": move, "cameras": own})


def _check_distortion(likeness: Likeness, cameras: list[Camera], folder: Path, photo: Path) -> None:
    if all(lens.bend <= LEAST_BEND for lens in {camera.lens for camera in cameras}):
        return
    straight = [replace(camera, lens=camera.lens.pinhole()) for camera in cameras]
    is_named = any("undistort" in part.lower() for part in photo.absolute().parts[-3:-1])
    if not likeness.prefers(cameras, straight) if is_named else likeness.prefers(straight, cameras):
        raise UserError(
            f"The photos in {folder} seem to be undistorted copies, but the cameras describe the lens with its "
            "distortion. Give the original photos, or the cameras of these copies."
        )


def by_take_off(cameras: list[Camera], level_at: Callable[[Floats], float], ties: Floats = _NO_TIES) -> Aligned:
    """With tags alone, all that ties GPS heights to the ground's is that the flight began on it."""
    starts = [camera.position[2] - camera.above_take_off for camera in cameras if camera.above_take_off is not None]
    if not starts:
        return Aligned(cameras, ties, ["The photos' GPS heights were taken to be on the ground's datum."])
    levels = [level_at(camera.position[:2]) for camera in cameras[:: 1 + len(cameras) // 30]]
    start = float(np.median(starts))
    if min(levels) - TAKE_OFF < start < max(levels) + TAKE_OFF:
        return Aligned(cameras, ties, [])
    rise = np.array([0, 0, levels[0] - start])
    moved = []
    for camera in cameras:
        guess = camera.guess and camera.guess._replace(
            height=float(np.hypot(max(camera.guess.height, 1), np.std(levels)))
        )
        moved.append(replace(camera, position=camera.position + rise, guess=guess))
    note = (
        f"The cameras were moved {rise[2]:+.1f} m up, so that they took off from the ground under the first "
        "photo. If they did not, set height_offset=."
    )
    return Aligned(moved, ties + rise, [note])
