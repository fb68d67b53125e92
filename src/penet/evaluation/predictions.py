"""Reading predictions in any supported form, and matching them to a data set's images and classes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from penet.core.boxes import Boxes
from penet.core.errors import UserError, some
from penet.core.files import visible_files
from penet.core.labelled import ANY_CLASS, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.formats import coco, visdrone


def read_predictions(path: Path, known: LabelSet) -> dict[int, Boxes]:
    """Detections by `known`'s image ids, with its labels."""
    found: Iterable[tuple[int | str, Boxes]]
    if path.is_dir() and (path / "detections.json").is_file():
        path /= "detections.json"
    if path.is_dir():
        found = _result_files(path, known.taxonomy)
    elif coco.is_results_list(path):
        found = coco.read_results(path, known.taxonomy).items()
    else:
        found = _detections_file(path, known)
    return _by_image_id(path, dict(found), known)


def _result_files(folder: Path, taxonomy: Taxonomy) -> list[tuple[str, Boxes]]:
    files = visible_files(folder, (".txt",))
    if not files:
        raise UserError(
            f"predictions={folder} holds neither detections.json nor VisDrone .txt results. Check the path."
        )
    results = [(file.name, visdrone.read_rows(file)) for file in files]
    for name, boxes in results:
        if (boxes.labels == ANY_CLASS).any():
            raise UserError(f"{folder / name} has category 0, but VisDrone's classes are 1 to 10. Add 1 to each.")
    return _relabelled(folder, results, visdrone.TAXONOMY, taxonomy)


def _detections_file(path: Path, known: LabelSet) -> list[tuple[str, Boxes]]:
    detections = coco.read(path)
    if any(image.boxes.scores is None for image in detections.images):
        raise UserError(f"{path} has annotations with no score, so it holds labels. Give `penet predict`'s output.")
    results = [(image.name, image.boxes) for image in detections.images]
    return _relabelled(path, results, detections.taxonomy, known.taxonomy)


def _relabelled(
    path: Path, results: list[tuple[str, Boxes]], own: Taxonomy, theirs: Taxonomy
) -> list[tuple[str, Boxes]]:
    """Classes are matched by name. Those that the data set lacks cannot be scored, and are left out."""
    labels = {name.casefold(): label for label, name in enumerate(theirs.names)}
    lookup = np.array([labels.get(name.casefold(), -1) for name in own.names], int)
    if len(own) and (lookup < 0).all():
        raise UserError(
            f"{path} has the classes {some(list(own.names))}, but the data set has {some(list(theirs.names))}. "
            "Score predictions on the kind of data that the detector was trained for."
        )
    return [(name, replace(boxes, labels=lookup[boxes.labels])[lookup[boxes.labels] >= 0]) for name, boxes in results]


def _by_image_id(path: Path, found: dict[int | str, Boxes], known: LabelSet) -> dict[int, Boxes]:
    """A key is an image's id or name. A stem that is unique will do: `source=` may have been another level's folder."""
    exact: dict[int | str, int] = {key: image.id for image in known.images for key in (image.id, image.name)}
    stems = defaultdict(list)
    for image in known.images:
        stems[PurePosixPath(image.name).stem].append(image.id)
    matched, unknown = {}, []
    for key, boxes in found.items():
        ids = [exact[key]] if key in exact else stems.get(str(key)) or stems[PurePosixPath(str(key)).stem]
        if len(ids) == 1 and ids[0] not in matched:
            matched[ids[0]] = boxes
        else:
            unknown.append(str(key))
    if unknown:
        raise UserError(
            f"{path} has results for images that the data set does not have, or has twice: {some(unknown)}. "
            "Check data.root and split."
        )
    return matched
