"""Matching calibrated cameras to the photos in a folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from penet.core.arrays import Size
from penet.core.errors import UserError, require_folder, some
from penet.core.images import check_copy, find_images, is_copy, turns_of
from penet.core.labelled import LabelledImage
from penet.survey.cameras.camera import Camera


@dataclass(frozen=True, eq=False)
class Matched:
    folder: Path
    cameras: list[Camera]  # named by their photo's relative path, and fitted to its pixels
    missing: list[str]  # calibrated, but not in the folder
    otherwise: dict[int, Camera]  # where an EXIF tag keeps the shape: the camera if it describes the photo as shown

    @classmethod
    def of(cls, folder: Path, fitted: list[list[Camera]], missing: list[str]) -> Matched:
        otherwise = {index: options[1] for index, options in enumerate(fitted) if len(options) > 1}
        return cls(folder, [options[0] for options in fitted], missing, otherwise)


def match_photos(cameras: list[Camera], folder: Path) -> Matched:
    require_folder(folder, "images")
    photos = find_images(folder)
    names = _pair_up([camera.photo for camera in cameras], list(photos), folder)
    missing = [camera.photo for camera in cameras if camera.photo not in names]
    if not names:
        raise UserError(f"images={folder} holds none of the cameras' photos ({some(missing)}). Check the path.")
    lenses = {camera.lens: camera.lens for camera in cameras}  # equal ones share what they have worked out
    named = {names[c.photo]: replace(c, lens=lenses[c.lens]) for c in cameras if c.photo in names}
    fitted = [_fitted(replace(named[name], photo=name), path) for name, path in photos.items() if name in named]
    return Matched.of(folder, fitted, missing)


def match_images(
    cameras: list[Camera], images: Sequence[LabelledImage], file: Path
) -> tuple[Matched, list[LabelledImage]]:
    """The images of a COCO `file` that have a camera, and those cameras fitted to them. The photos may be absent."""
    by_name = {image.name: image for image in images}
    folder = images[0].path.parents[images[0].name.count("/")] if images else file.parent
    names = _pair_up([camera.photo for camera in cameras], list(by_name), folder)
    if not names:
        raise UserError(
            f"{file} has none of the cameras' photos ({some([camera.photo for camera in cameras])}). "
            "Check that both are of one survey."
        )
    pairs = [(camera, by_name[names[camera.photo]]) for camera in cameras if camera.photo in names]
    fitted = [_fitted(replace(camera, photo=image.name), image.path, image.size) for camera, image in pairs]
    return Matched.of(folder, fitted, []), [image for _, image in pairs]


def _fitted(camera: Camera, path: Path, size: Size | None = None) -> list[Camera]:
    """The tools calibrate the stored pixels. Failing that, the calibration is of the photo as its EXIF tag shows it."""
    own, turns = turns_of(path) if size is None or path.is_file() else (size, [np.eye(2, dtype=int)])
    size = size or own
    options = [camera if np.array_equal(turn, np.eye(2)) else camera.turned(turn) for turn in turns]
    options = [option for option in options if is_copy(size, option.lens.size)]
    if not options:
        check_copy(path, size, camera.lens.size, "the cameras")
    return [replace(option, lens=option.lens.resized(size)) for option in options]


def _pair_up(wanted: list[str], found: list[str], folder: Path) -> dict[str, str]:
    """The photo of each camera that has one. Where a base name repeats, the folders above it decide."""
    paths = {name: PurePosixPath(name.replace("\\", "/").lower()) for name in wanted}
    homes = {path.parent.name for path in paths.values()}
    root = PurePosixPath(folder.resolve().as_posix().lower())
    photos, cameras = defaultdict(list), defaultdict(list)
    for name in found:
        photos[PurePosixPath(name).stem.lower()].append(name)
    for name, path in paths.items():
        cameras[path.stem if path.stem in photos else path.name].append(name)
    pairs = {}
    for stem, group in cameras.items():
        ranks = {
            (camera, photo): rank
            for camera in group
            for photo in photos[stem]
            if (rank := _likeness(paths[camera], root, photo.lower(), homes))
        }
        while ranks:
            camera, photo = best = max(ranks, key=ranks.__getitem__)
            rivals = {pair: ranks.pop(pair) for pair in list(ranks) if camera in pair[:1] or photo in pair[1:]}
            if tied := [pair for pair, rank in rivals.items() if pair != best and rank == rivals[best]]:
                raise UserError(
                    f"images={folder}: the camera {camera} cannot be matched to one photo of its own "
                    f"({some(sorted({photo, *(name for pair in tied for name in pair)} - {camera}))}). "
                    "Give the folder of the photos that the project was made from."
                )
            pairs[camera] = photo
    return pairs


def _likeness(camera: PurePosixPath, root: PurePosixPath, name: str, homes: set[str]) -> tuple[int, bool, bool] | None:
    """How many folders above them agree, then whether all do, then the extension. None for another flight's photo."""
    photo = root / name
    agree = [a == b for a, b in zip(camera.parent.parts[::-1], photo.parent.parts[::-1], strict=False)]
    shared = [*agree, False].index(False)
    if agree and not shared and photo.parent.name in homes:
        return None
    return shared, camera.parent == PurePosixPath(name).parent, camera.suffix == photo.suffix
