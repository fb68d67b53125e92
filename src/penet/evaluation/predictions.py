"""Reading predictions in any supported form, and matching them to a data set's images and classes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from penet.core.boxes import Boxes
from penet.core.errors import UserError, some
from penet.core.files import visible_files
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.formats import coco, visdrone


def read_predictions(path: Path, known: LabelSet) -> dict[int, Boxes]:
    """Detections by `known`'s image ids, with its labels and in its pixels."""
    if (path / "detections.json").is_file():
        path /= "detections.json"
    if path.is_dir():
        return _result_files(path, known)
    if coco.is_results_list(path):
        results = coco.read_results(path, known.taxonomy)
        return {i.id: boxes for i, boxes in zip(_images(path, results, known), results.values(), strict=True)}
    return _detections_file(path, known)


def _result_files(folder: Path, known: LabelSet) -> dict[int, Boxes]:
    files = visible_files(folder, (".txt",))
    if not files:
        raise UserError(f"predictions={folder} holds neither detections.json nor VisDrone .txt files. Check the path.")
    relabel, found = _relabeller(folder, visdrone.TAXONOMY, known.taxonomy), {}
    for file, image in zip(files, _images(folder, [file.name for file in files], known), strict=True):
        boxes = visdrone.read_rows(file)
        if (boxes.labels == ANY_CLASS).any():
            raise UserError(f"{file} has category 0, but VisDrone's classes are 1 to 10. Add 1 to each.")
        found[image.id] = relabel(boxes)
    return found


def _detections_file(path: Path, known: LabelSet) -> dict[int, Boxes]:
    detections = coco.read(path)
    if any(image.boxes.scores is None for image in detections.images):
        raise UserError(f"{path} has annotations with no score, so it holds labels. Give `penet predict`'s output.")
    relabel = _relabeller(path, detections.taxonomy, known.taxonomy)
    pairs = zip(detections.images, _images(path, [image.name for image in detections.images], known), strict=True)
    # The detector may have been given scaled copies of the photos.
    return {image.id: relabel(own.boxes).scaled(np.divide(image.size, own.size)) for own, image in pairs}


def _relabeller(path: Path, own: Taxonomy, theirs: Taxonomy) -> Callable[[Boxes], Boxes]:
    """Classes are matched by name. Those that the data set lacks cannot be scored, and are left out."""
    labels = {name.casefold(): label for label, name in enumerate(theirs.names)}
    lookup = np.array([labels.get(name.casefold(), -1) for name in own.names], int)
    if len(own) and (lookup < 0).all():
        raise UserError(
            f"{path} has the classes {some(list(own.names))}, but the data set has {some(list(theirs.names))}. "
            "Score predictions on the kind of data that the detector was trained for."
        )
    return lambda boxes: replace(boxes, labels=lookup[boxes.labels])[lookup[boxes.labels] >= 0]


def _images(path: Path, keys: Iterable[int | str], known: LabelSet) -> list[LabelledImage]:
    """The image for each id or name. A unique stem will do, since `source=` may have been a folder further up."""
    exact: dict[int | str, LabelledImage] = {key: image for image in known.images for key in (image.id, image.name)}
    stems = defaultdict(list)
    for image in known.images:
        stems[PurePosixPath(image.name).stem].append(image)
    matched, unknown = {}, []
    for key in keys:
        images = [exact[key]] if key in exact else stems[str(key)] or stems[PurePosixPath(str(key)).stem]
        if len(images) == 1 and images[0].id not in matched:
            matched[images[0].id] = images[0]
        else:
            unknown.append(str(key))
    if unknown:
        raise UserError(
            f"{path} has results that match no single image of the data set: {some(unknown)}. "
            "Check data.root and split."
        )
    return list(matched.values())
