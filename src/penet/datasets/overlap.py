"""Keeping the photos that a network is validated on out of its training set, whatever kind of set it is."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from penet.core.errors import UserError, some
from penet.core.images import read_image
from penet.core.labelled import LabelSet
from penet.core.parallel import cores
from penet.core.terminal import console


def apart_from(train: LabelSet, val: LabelSet) -> LabelSet:
    """`train` without the photos that `val` has too, under any name. Each is decoded, so a damaged one fails now."""
    with ThreadPoolExecutor(cores()) as pool:
        own, held_out = (list(pool.map(_identity, [image.path for image in side.images])) for side in (train, val))
    shared = set(own) & set(held_out)
    if not shared:
        return train
    kept = tuple(image for image, identity in zip(train.images, own, strict=True) if identity not in shared)
    names = [image.name for image, identity in zip(train.images, own, strict=True) if identity in shared]
    if not kept:
        raise UserError(f"Every training photo is in val too: {some(names)}. Give each split photos of its own.")
    console.print(f"{len(names)} training photos are in val too, and are not trained on: {some(names)}.")
    return replace(train, images=kept)


def _identity(path: Path) -> bytes | Path:
    """A digest of the pixels, which a copy with other tags shares. Blank photos are alike without being copies."""
    pixels = read_image(path, at_least=(1, 1))
    return path.resolve() if (pixels == pixels[0, 0]).all() else hashlib.sha256(pixels.tobytes()).digest()
