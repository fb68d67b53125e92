"""Road masks: binary ones, and the class maps of AeroScapes and UAVid."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from penet.core.arrays import Mask
from penet.core.errors import UserError, reading, require_folder
from penet.core.images import find_images
from penet.core.labelled import LabelledImage

FOLDER = "masks"  # in the folder of `penet train road`
_AEROSCAPES_ROAD = 10
_UAVID_ROAD = [(128, 64, 128), (192, 0, 192), (64, 0, 128)]  # road, and the static and moving cars on it
_SIBLINGS = {"segmentationclass": "jpegimages", "labels": "images", "masks": "images"}


def read_mask(path: Path) -> Mask:
    """The convention shows in the values: colours are UAVid's, and numbers from 2 to 11 AeroScapes'."""
    with reading(path, "a road mask", Image.DecompressionBombError), Image.open(path) as image:
        numbers = np.asarray(image) if len(image.getbands()) == 1 else None
        colours = np.asarray(image.convert("RGB")) if image.mode == "P" or numbers is None else None
    if colours is not None:
        road = np.any([(colours == colour).all(-1) for colour in _UAVID_ROAD], axis=0)
        is_grey = (colours == colours[..., :1]).all()
        if road.any() or (numbers is None and not is_grey):
            return np.asarray(road)
        numbers = colours[..., 0] if numbers is None else numbers
    assert numbers is not None
    numbers = numbers.astype(np.int32)
    if 1 < numbers.max() <= 11 or path.parent.name.lower() == "segmentationclass":
        return np.asarray(numbers == _AEROSCAPES_ROAD)
    return np.asarray(numbers > numbers.max() // 2)


def photos_with_masks(folder: Path) -> dict[Path, Path]:
    """In a set made for segmentation, each photo's mask. Empty for a folder that holds masks alone."""
    require_folder(folder, "masks")
    files = {(p.parent.parent, p.parent.name.lower(), p.stem): p for p in find_images(folder).values()}
    pairs = ((files.get((home, _SIBLINGS.get(kind, ""), stem)), mask) for (home, kind, stem), mask in files.items())
    return {photo: mask for photo, mask in pairs if photo}


def masks_for(images: Iterable[LabelledImage], folder: Path) -> dict[Path, Path]:
    """Each photo's mask, which has the photo's relative name or its base name, with any extension."""
    require_folder(folder, "masks")
    found = find_images(folder / FOLDER if (folder / FOLDER).is_dir() else folder)
    by_name = defaultdict(list)
    for name, path in found.items():
        for key in {str(PurePosixPath(name).with_suffix("")), path.stem}:
            by_name[key].append(path)
    masks = {}
    for image in images:
        own = PurePosixPath(image.name)
        if len(candidates := by_name.get(str(own.with_suffix(""))) or by_name.get(own.stem, [])) == 1:
            masks[image.path] = candidates[0]
    if not masks:
        raise UserError(
            f"masks={folder} has no mask named after a training photo. Rename them, or give the folder to "
            "`penet train road`, which learns from photos with masks and writes a mask for each of yours."
        )
    return masks


def coarse_mask(files: dict[Path, Path], image: LabelledImage) -> Mask | None:
    """The mask that `files` has for a photo, if any, at about 1,000 pixels or fewer."""
    if image.path not in files:
        return None
    mask = read_mask(files[image.path])
    step = max(mask.shape) // 1000 + 1
    return np.ascontiguousarray(mask[::step, ::step])
