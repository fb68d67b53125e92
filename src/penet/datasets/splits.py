"""Dividing a set that comes in one piece into train, val and test."""

import re
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from penet.core.boxes import Boxes, intersection
from penet.core.errors import UserError
from penet.core.labelled import HeldOut, LabelledImage, LabelSet
from penet.datasets.division import choose_val
from penet.datasets.source import Split

ValShare = Annotated[float, Field(gt=0, le=0.5)]
TestShare = Annotated[float, Field(ge=0, le=0.4)]
VAL_SHARE = 0.2  # for a set that stores no split
_PARTS = ("train", "val", "test")
SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:id|idation|ing)?(?:\d{4})?(?![a-z])")


def split_named(path: str, whole: bool = False) -> str | None:
    """The split that a path names last. With `whole`, it must say nothing else."""
    words = SPLIT_WORD.findall(path.lower())
    return words[-1] if words and (not whole or SPLIT_WORD.fullmatch(path.lower())) else None


def select_beside_test(labels: LabelSet, split: Split, val_share: float | None, held_out: HeldOut) -> LabelSet:
    """As `select`, but the set's test photos are never divided, and it need not name val photos."""
    tested = tuple(image for image in labels.images if image.split == "test")
    if split == "all" or (split == "test" and tested):
        return labels if split == "all" else replace(labels, images=tested)
    rest = replace(labels, images=tuple(image for image in labels.images if image.split != "test"))
    has_val = any(image.split == "val" for image in rest.images)
    return select(rest, split, val_share or (None if has_val else VAL_SHARE), held_out)


def select(labels: LabelSet, split: Split, val_share: float | None = None, held_out: HeldOut = ()) -> LabelSet:
    """One part of the set's stored split. With none, or with a `val_share`, it is divided into train and val here."""
    if split == "all":
        return labels
    if val_share is not None or not all(image.split in _PARTS for image in labels.images):
        if any(image.objects for image in labels.images):
            labels = _tiles_apart(by_place(labels, val_share or VAL_SHARE, 0))
        else:
            val = choose_val(labels.images, val_share or VAL_SHARE, held_out)
            labels = _assigned(labels, {image.id: "val" for image in val})
    parts = stored_parts(labels)
    if split == "test" and split not in parts:
        raise UserError("This set is divided into train and val only. Use split=val, or split=all for every image.")
    if split not in parts or (split == "train" and "val" not in parts):
        raise UserError(
            "The set is too small to divide into train and val: that takes two images, and in a survey two objects. "
            "Add more, or score it whole with split=all."
        )
    return parts[split]


def stored_parts(labels: LabelSet) -> dict[str, LabelSet]:
    """The parts that have images. Wherever an object shows in another part than its own, it is an ignored region."""
    parts = {part: [_own_objects(i, labels.splits) for i in labels.images if i.split == part] for part in _PARTS}
    return {part: replace(labels, images=tuple(images)) for part, images in parts.items() if images}


def by_place(labels: LabelSet, val_share: float, test_share: float) -> LabelSet:
    """Along the site the objects are train, then val, then test."""
    objects = _along_site(labels)
    tested = int(test_share * len(objects) + 0.5) if len(objects) > 2 else 0
    validated = min(max(1, round(val_share * len(objects))), max(0, len(objects) - tested - 1))
    parts = np.repeat(_PARTS, [len(objects) - validated - tested, validated, tested]).tolist()
    return following_objects(replace(labels, splits=dict(zip(objects, parts, strict=True))))


def following_objects(labels: LabelSet) -> LabelSet:
    """Hold out the photos that show a held-out object.

    On a compact site nearly every photo does, so at most half of those with objects are held out: those that such
    objects dominate most. Val and test share them by which has more of its objects there.
    """
    held, lean = {}, {}
    for image in (image for image in labels.images if image.objects):
        parts = [labels.splits.get(mark) for mark in image.objects]
        boxed = parts[: len(image.boxes)]
        held[image.id] = (parts.count("val") + parts.count("test")) / len(parts)
        lean[image.id] = sum(part.count("test") - part.count("val") for part in (parts, boxed)) / len(parts)
    out = [id_ for id_ in sorted(held, key=lambda id_: -held[id_])[: max(1, len(held) // 2)] if held[id_] > 0]
    tested = sum(lean[id_] > 0 for id_ in out)
    if "test" in labels.splits.values():
        tested = min(max(tested, len(out) // 4, 1), len(out) - max(1, len(out) // 4))
    ranked = sorted(out, key=lambda id_: -lean[id_])
    return _assigned(labels, {id_: "test" if rank < tested else "val" for rank, id_ in enumerate(ranked)})


def _tiles_apart(labels: LabelSet) -> LabelSet:
    """A map's tiles overlap. Those that share pixels with a held-out one are not trained on."""
    held = np.reshape([image.window for image in labels.images if image.corner and image.split != "train"], (-1, 4))
    apart = (i for i in labels.images if i.split != "train" or not intersection(i.window, held).any())
    return replace(labels, images=tuple(apart))


def _assigned(labels: LabelSet, held_out: dict[int, str]) -> LabelSet:
    return replace(
        labels, images=tuple(replace(image, split=held_out.get(image.id, "train")) for image in labels.images)
    )


def _along_site(labels: LabelSet) -> list[int | str]:
    """The labelled objects, ordered along the site's long axis; with no places, as the photos first show them."""
    objects = list(dict.fromkeys(mark for image in labels.images for mark in image.boxed_objects))
    if len(objects) < 2 or not labels.places.keys() >= set(objects):
        return objects
    places = np.array([labels.places[mark] for mark in objects])
    axis = np.linalg.eigh(np.cov(places.T))[1][:, -1]
    axis *= np.sign(axis[np.abs(axis).argmax()])  # an eigenvector's sign differs between machines
    return [objects[index] for index in np.argsort(places @ axis, kind="stable")]


def _own_objects(image: LabelledImage, splits: dict[int | str, str]) -> LabelledImage:
    keep = np.array([splits.get(mark, image.split) == image.split for mark in image.boxed_objects], bool)
    if keep.all():
        return image
    order = [*np.flatnonzero(keep), *np.flatnonzero(~keep), *range(len(image.boxes), len(image.objects))]
    return replace(
        image,
        boxes=image.boxes[keep],
        ignored=Boxes.concatenate([image.boxes[~keep], image.ignored]),
        objects=tuple(image.objects[index] for index in order),
        shares=tuple(image.shares[index] for index in order if image.shares),
    )
