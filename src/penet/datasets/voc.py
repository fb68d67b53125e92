"""A Pascal VOC set: an XML file for each photo, divided by `ImageSets` lists or by a folder for each split."""

import re
from pathlib import Path
from typing import ClassVar

import numpy as np

from penet.core.boxes import Boxes
from penet.core.errors import UserError, reading, require_folder, some
from penet.core.files import visible_files
from penet.core.images import image_size
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.core.taxonomy import Taxonomy
from penet.core.terminal import console
from penet.datasets.photos import PhotoFinder
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import ValShare, select_beside_test, split_named
from penet.formats import voc

_NO_CLASS = re.compile(r"don'?t.?care|ignored?(.regions?)?", re.IGNORECASE)


class Voc(NamedSource):
    root: UserPath
    val_share: ValShare | None
    has_ids: ClassVar[bool] = False

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        require_folder(self.root, "data.root")
        files = visible_files(self.root, (".xml", ".txt"))
        found = {path: read for path in files if path.suffix.lower() == ".xml" and (read := voc.read(path))}
        if not found:
            raise UserError(f"data.root={self.root} holds no Pascal VOC .xml file. Give the set's folder.")
        finder = PhotoFinder(self.root)
        names = {name for annotation in found.values() for name in annotation.names}
        taxonomy = Taxonomy.flat(sorted(name for name in names if not _NO_CLASS.fullmatch(name)))
        # VOC counts pixels from 1. A set with a corner at 0, or between pixels, has pixel edges instead.
        corners = np.vstack([annotation.corners for annotation in found.values()])
        first = 1 if (corners >= 1).all() and (corners % 1 == 0).all() else 0
        images = []
        for number, (path, part) in enumerate(self._splits(list(found), files).items(), 1):
            photo = _photo(path, found[path].file_name, finder)
            name = photo.relative_to(self.root).as_posix()
            size = found[path].size or image_size(photo)
            boxes, ignored = _boxes(found[path], taxonomy, first)
            images.append(LabelledImage(number, name, photo, size, boxes, ignored, group=name, split=part))
        if split == "train" and (unused := sum(map(len, finder.by_stem.values())) - len(images)) > 0:
            console.print(f"{unused} images in {self.root} have no .xml file or are in no list, and are left out.")
        labels = LabelSet(taxonomy, tuple(images))
        return labels, select_beside_test(labels, split, self.val_share, self._held_out)

    def _splits(self, annotations: list[Path], files: list[Path]) -> dict[Path, str]:
        """The annotations that are used, each with its split."""
        lists = [path for path in files if [part.lower() for part in path.parts[-3:-1]] == ["imagesets", "main"]]
        lists = [path for path in lists if path.stem.lower() == "trainval" or split_named(path.stem, whole=True)]
        if not lists:
            return {path: split_named(path.parent.relative_to(self.root).as_posix()) or "train" for path in annotations}
        splits: dict[Path, str] = {}
        for file in sorted(lists, key=lambda path: ("train", "val", "test").index(split_named(path.stem) or "train")):
            home = file.parents[2]  # VOCdevkit may hold several years, each with its own lists
            own = {path.stem: path for path in annotations if path.is_relative_to(home)}
            with reading(file, "a list of images"):
                lines = [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
            stems = [line if line in own else Path(line.replace("\\", "/")).stem for line in lines]
            if unknown := [line for line, stem in zip(lines, stems, strict=True) if stem not in own]:
                raise UserError(f"{file} lists {some(unknown)}, with no .xml file. Add the file, or correct the list.")
            splits |= {own[stem]: split_named(file.stem) or "train" for stem in stems}
        return dict(sorted(splits.items()))


def _photo(path: Path, file_name: str, finder: PhotoFinder) -> Path:
    """The one with the XML file's own name, or else with the name in it. Scoring does without one."""
    own = path.stem + (Path(file_name).suffix or ".jpg")
    return finder.find(own, path) or finder.find(file_name, path) or path.with_name(own)


def _boxes(annotation: voc.Annotation, taxonomy: Taxonomy, first: int) -> tuple[Boxes, Boxes]:
    """The objects, and the ignored regions: `difficult` objects, and those that stand for no class."""
    labels = [ANY_CLASS if _NO_CLASS.fullmatch(name) else taxonomy.names.index(name) for name in annotation.names]
    boxes = Boxes(annotation.corners - (first, first, 0, 0), np.array(labels, int))
    ignored = np.array(annotation.difficult, bool) | (boxes.labels == ANY_CLASS)
    return boxes[~ignored], boxes[ignored]
