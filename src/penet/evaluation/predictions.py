"""Reading predictions in any supported form, and matching them to a data set's images and classes."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from penet.core.arrays import Size
from penet.core.boxes import Boxes
from penet.core.errors import UserError, reading, some
from penet.core.files import visible_files
from penet.core.images import check_copy, image_size, is_copy, upright
from penet.core.labelled import ANY_CLASS, HeldOut, LabelledImage, LabelSet
from penet.core.provenance import Provenance
from penet.core.taxonomy import Taxonomy
from penet.formats import coco, uavdt, visdrone, yolo

_CLASSES = "classes.txt"


class Predictions:
    """Results in any supported form, which can be tried against several splits."""

    def __init__(self, path: Path, has_ids: bool = True) -> None:
        """`has_ids` is false for a data set whose images have no numbers but those in their names."""
        self._has_ids = has_ids
        self.path = path / "detections.json" if (path / "detections.json").is_file() else path
        self._is_text = self.path.is_dir() or self.path.suffix.lower() == ".txt"

    @cached_property
    def detections(self) -> LabelSet | None:
        """Only detections.json says which photos it is about."""
        return None if self._is_text or coco.is_results_list(self.path) else coco.read_detections(self.path)

    @property
    def held_out(self) -> HeldOut:
        return self.detections.held_out if self.detections else ()

    @property
    def provenance(self) -> Provenance | None:
        return self.detections.provenance if self.detections else None

    def matched(self, known: LabelSet) -> dict[int, Boxes]:
        """Detections by `known`'s image ids, with its labels and in its pixels."""
        path = self.path
        if self.detections:
            return _detections_file(path, self.detections, known)
        if self._is_text:
            files = visible_files(path, (".txt",)) if path.is_dir() else [path]
            if not files:
                raise UserError(f"predictions={path} holds neither detections.json nor .txt results. Check the path.")
            rows = next((file for file in files if file.name != _CLASSES and file.stat().st_size > 4), None)
            if rows and yolo.looks_like(rows):
                return _yolo_files(path, files, known)
            return (_uavdt_files if known.taxonomy == uavdt.TAXONOMY else _visdrone_files)(path, files, known)
        results = coco.read_results(path, known.taxonomy)
        stems = {int(image.path.stem): image.path.stem for image in known.images if image.path.stem.isdecimal()}
        keys = results if self._has_ids or not stems.keys() >= results.keys() else [stems[int(k)] for k in results]
        return {i.id: boxes for i, boxes in zip(_images(path, keys, known), results.values(), strict=True)}

    def are_of_other_files(self, labels: LabelSet) -> bool:
        """Whether they name their photos, and none is one of `labels`' own. Names alone may repeat between splits."""
        return self.detections is not None and _by_file(labels).keys().isdisjoint(_by_file(self.detections))


def _by_file(labels: LabelSet) -> dict[str, int]:
    return {os.path.realpath(image.path): image.id for image in labels.images}


def _visdrone_files(folder: Path, files: list[Path], known: LabelSet) -> dict[int, Boxes]:
    relabel, found = visdrone.TAXONOMY.translation(known.taxonomy, str(folder)), {}
    for file, image in zip(files, _images(folder, [file.name for file in files], known), strict=True):
        boxes = visdrone.read_rows(file)
        if (boxes.labels == ANY_CLASS).any():
            raise UserError(f"{file} has category 0, but VisDrone's are 1 to 10: the ids look shifted by one. Add 1.")
        found[image.id] = relabel(boxes)
    return found


def _yolo_files(folder: Path, files: list[Path], known: LabelSet) -> dict[int, Boxes]:
    """Their classes are those in a classes.txt among them, or else the data set's in its own order."""
    taxonomy = known.taxonomy
    for file in (file for file in files if file.name == _CLASSES):
        with reading(file, "a list of classes"):
            taxonomy = Taxonomy.flat(name.strip() for name in file.read_text("utf-8-sig").strip().splitlines())
    relabel = taxonomy.translation(known.taxonomy, str(folder))
    files = [file for file in files if file.name != _CLASSES]
    found = {}
    for file, image in zip(files, _images(folder, [file.as_posix() for file in files], known), strict=True):
        boxes = relabel(yolo.read_results(file, image.size, len(taxonomy)))
        if image.path.is_file():  # they are of the photo as viewers show it
            shown, turn = upright(image.path)
            boxes = in_pixels_of(image, boxes.scaled(np.divide(shown, image.size)).turned(turn.T, shown))
        found[image.id] = boxes
    return found


def _uavdt_files(folder: Path, files: list[Path], known: LabelSet) -> dict[int, Boxes]:
    """A sequence's file stands for all its frames, those with no rows too."""
    sequences = {file.stem: uavdt.read_results(file) for file in files}
    if unknown := sorted(sequences.keys() - {image.group for image in known.images}):
        raise UserError(f"{folder} has results for unknown sequences: {some(unknown)}. Check data.root.")
    results = {uavdt.image_name(name, frame): boxes for name, own in sequences.items() for frame, boxes in own.items()}
    found = {image.id: Boxes.empty() for image in known.images if image.group in sequences}
    return found | {i.id: boxes for i, boxes in zip(_images(folder, results, known), results.values(), strict=True)}


def _detections_file(path: Path, detections: LabelSet, known: LabelSet) -> dict[int, Boxes]:
    relabel = detections.taxonomy.translation(known.taxonomy, str(path))
    # With its folder, for frames that were named from inside their sequence.
    names = [i.name if "/" in i.name else f"{i.path.parent.name}/{i.name}" for i in detections.images]
    exact, files = {image.name for image in known.images}, _by_file(known)
    keys: list[int | str] = [
        files.get(os.path.realpath(own.path), own.name if own.name in exact else name)
        for own, name in zip(detections.images, names, strict=True)
    ]
    pairs = zip(detections.images, _images(path, keys, known), strict=True)
    return {image.id: in_pixels_of(image, relabel(own.boxes), own.size) for own, image in pairs}


def in_pixels_of(image: LabelledImage, boxes: Boxes, size: Size | None = None) -> Boxes:
    """The detector may have been given a scaled copy, of `size`; or the labels drawn on the upright photo."""
    size = size or image_size(image.path)
    if not is_copy(size, image.size) and image.path.is_file() and not (turn := upright(image.path)[1])[0, 0]:
        boxes, size = boxes.turned(turn, size), size[::-1]
    check_copy(Path(image.name), size, image.size, "its labels")
    return boxes.scaled(np.divide(image.size, size))


def _images(path: Path, keys: Iterable[int | str], known: LabelSet) -> list[LabelledImage]:
    """The image for each id or name. A unique ending will do, since `source=` may have been another folder."""
    exact: dict[int | str, LabelledImage] = {key: image for image in known.images for key in (image.id, image.name)}
    endings = defaultdict(list)
    for image in known.images:
        for ending in set(_endings(image.name)):
            endings[ending].append(image)
    matched, unknown = {}, []
    for key in keys:
        likely = (endings[ending] for ending in (str(key), *_endings(str(key))))
        images = [exact[key]] if key in exact else next(filter(None, likely), [])
        if len(images) == 1 and images[0].id not in matched:
            matched[images[0].id] = images[0]
        else:
            unknown.append(str(key))
    if unknown:
        are_tiles = any(image.corner for image in known.images)
        raise UserError(
            f"{path} has results for unknown images, which match no single image of the data set: {some(unknown)}. "
            "Check data.root and split."
            + " To score a whole map, give its layer as objects= in place of data=."
            * are_tiles
        )
    return list(matched.values())


def _endings(name: str) -> tuple[str, str]:
    path = PurePosixPath(name)
    return f"{path.parent.name}/{path.stem}", path.stem
