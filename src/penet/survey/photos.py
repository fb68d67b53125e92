"""Matching calibrated cameras to the photos in a folder."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from penet.core.errors import UserError, require_folder, some
from penet.core.images import find_images, size_of_copy
from penet.survey.camera import Camera


def match_photos(cameras: list[Camera], folder: Path) -> tuple[list[Camera], list[str]]:
    """The cameras that have a photo, named by its relative path and scaled to its size; and the photos not found."""
    require_folder(folder, "images")
    photos = find_images(folder)
    by_stem = defaultdict(list)
    for name in photos:
        by_stem[PurePosixPath(name).stem.lower()].append(name)
    matched: dict[str, Camera] = {}
    missing = []
    for camera in cameras:
        wanted = PurePosixPath(camera.photo.replace("\\", "/"))
        names = _closest(wanted, by_stem[wanted.stem.lower()] or by_stem[wanted.name.lower()])
        if not names:
            missing.append(camera.photo)
        elif len(names) > 1 or names[0] in matched:
            raise UserError(
                f"images={folder}: the camera {camera.photo} cannot be matched to one photo of its own "
                f"({some(names)}). Give the folder of the photos that the project was made from."
            )
        else:
            size = size_of_copy(photos[names[0]], camera.lens.size, "the cameras")
            matched[names[0]] = replace(camera, photo=names[0], lens=camera.lens.resized(size))
    if not matched:
        raise UserError(f"images={folder} holds none of the cameras' photos ({some(missing)}). Check the path.")
    return [matched[name] for name in photos if name in matched], missing


def _closest(wanted: PurePosixPath, names: list[str]) -> list[str]:
    """Of photos with the same stem: those in the same folders, and of these, those with the same extension."""
    folders = tuple(part.lower() for part in wanted.parent.parts)

    def likeness(name: str) -> tuple[bool, bool] | None:
        own = PurePosixPath(name.lower())
        shared = min(len(folders), len(own.parent.parts))
        if shared and own.parent.parts[-shared:] != folders[-shared:]:
            return None
        return own.parent.parts == folders, own.suffix == wanted.suffix.lower()

    ranks = {name: rank for name in names if (rank := likeness(name))}
    return [name for name, rank in ranks.items() if rank == max(ranks.values())]
