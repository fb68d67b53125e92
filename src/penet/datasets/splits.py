"""Dividing a set that comes in one piece into train and val."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import LabelledImage, LabelSet
from penet.datasets.source import Split

ValShare = Annotated[float, Field(gt=0, le=0.5)]


def select(labels: LabelSet, split: Split, val_share: float) -> LabelSet:
    """One side of the split: by place where the labels name their objects, else by group."""
    if split == "all":
        return labels
    if split == "test":
        raise UserError("This set is divided into train and val only. Use split=val, or split=all for every image.")
    divide = _by_place if any(image.objects for image in labels.images) else _by_group
    train, val = divide(labels, val_share)
    if not train or not val:
        raise UserError(
            "The set is too small to divide into train and val: that takes two images, and in a survey two objects. "
            "Add more, or score it whole with split=all."
        )
    return replace(labels, images=tuple(train if split == "train" else val))


def _by_group(labels: LabelSet, val_share: float) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """The last groups in name order are val, so that neighbouring frames mostly stay together."""
    groups = [image.group for image in labels.images]
    if len(set(groups)) < 2:
        groups = [image.name for image in labels.images]
    if len(groups) < 2:
        return [], []
    first = max(sorted(set(groups))[1], sorted(groups)[-max(1, round(val_share * len(groups)))])
    pairs = list(zip(groups, labels.images, strict=True))
    return [image for group, image in pairs if group < first], [image for group, image in pairs if group >= first]


def _by_place(labels: LabelSet, val_share: float) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """The objects at one end of the site are val, and so are the photos that show them.

    On a compact site nearly every photo shows them, so val takes at most half of the photos with objects: those
    that it dominates most. Wherever an object shows on the wrong side, it becomes an ignored region.
    """
    objects = _along_site(labels)
    held_out = set(objects[-max(1, round(val_share * len(objects))) :])
    trained = set(objects) - held_out
    if not trained:
        return [], []
    shown = [image for image in labels.images if image.objects]
    share = {image.id: np.mean([mark in held_out for mark in image.objects]) for image in shown}
    ranked = sorted(share, key=lambda id_: -share[id_])[: max(1, len(shown) // 2)]
    val = {id_ for id_ in ranked if share[id_] > 0}
    return (
        [_keeping(image, trained) for image in labels.images if image.id not in val],
        [_keeping(image, held_out) for image in labels.images if image.id in val],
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


def _keeping(image: LabelledImage, marks: set[int | str]) -> LabelledImage:
    if not image.objects:
        return image
    keep = np.array([mark in marks for mark in image.boxed_objects], bool)
    order = [*np.flatnonzero(keep), *np.flatnonzero(~keep), *range(len(image.boxes), len(image.objects))]
    return replace(
        image,
        boxes=image.boxes[keep],
        ignored=Boxes.concatenate([image.boxes[~keep], image.ignored]),
        objects=tuple(image.objects[index] for index in order),
    )
