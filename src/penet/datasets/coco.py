"""Any COCO set: the folder that `penet labels` wrote, one annotation file, or a folder with a file for each split."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from penet.core.errors import UserError, require_folder, some
from penet.core.files import owner
from penet.core.images import upright
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.datasets.photos import PhotoFinder
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import SPLIT_WORD, ValShare, select, split_named
from penet.formats import coco

_OTHER_TASKS = ("captions", "person_keypoints", "image_info")


class Coco(NamedSource):
    root: UserPath
    images: UserPath | None
    val_share: ValShare | None
    crowds: coco.Crowds

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        if len(files := self._files()) > 1:
            labels = self._read(self._named(files, split))
            return labels, labels
        # A lone file is divided, unless its name says that it is held out already.
        labels, name = self._read(files[0]), self._split_of(files[0])
        if name not in ("val", "test") or self.val_share or {"train", "val"} <= {i.split for i in labels.images}:
            return labels, select(labels, split, self.val_share, self._held_out)
        if split == "train":
            raise UserError(
                f"{files[0]} is a {name} split by its name, so there is nothing to train on. Give the folder that "
                "has a train file too, or divide this one with data.val_share=0.2."
            )
        return labels, labels

    def _named(self, files: list[Path], split: Split) -> Path:
        named = [path for path in files if self._split_of(path) == split]
        if len(named) != 1:
            raise UserError(
                f"data.root={self.root} has {len(named)} files for split {split} among "
                f"{some([path.name for path in files])}. Point data.root at one annotation file."
            )
        return named[0]

    def _files(self) -> list[Path]:
        if self.root.is_file():
            return [self.root]
        require_folder(self.root, "data.root")
        if (self.root / "annotations.json").is_file():
            return [self.root / "annotations.json"]
        nearby = sorted(
            [*self.root.glob("*.json"), *(p for p in self.root.glob("*/*.json") if not _is_result(p.parent))]
        )
        files = [path for path in nearby if not path.name.startswith((".", *_OTHER_TASKS))]
        if not files:
            raise UserError(f"data.root={self.root} holds no COCO .json file. Give the file or its folder.")
        return files

    def _split_of(self, path: Path) -> str | None:
        name = path.name if path == self.root else path.relative_to(self.root).as_posix()
        return split_named(name)

    def _read(self, path: Path) -> LabelSet:
        if self.images:
            require_folder(self.images, "data.images")
        homes = [self.images] if self.images else [path.parent, path.parent.parent]
        # instances_val2017.json goes with val2017/, and valid/_annotations.coco.json with valid/.
        word = SPLIT_WORD.search(path.stem.lower()) or SPLIT_WORD.search(path.parent.name.lower())
        below = [word[0], f"images/{word[0]}"] if word else []
        likely = [home / name for home in homes for name in (*below, "", "images")]
        labels = coco.read(path, self.images, likely, self.crowds)
        if not labels.is_foreign:
            return labels
        return replace(labels, images=tuple(map(_in_stored_pixels, self._with_photos(labels.images, path))))

    def _with_photos(self, images: tuple[LabelledImage, ...], path: Path) -> list[LabelledImage]:
        """Those that are not where the file says are sought in the set's folder, but never beyond it."""
        beside = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        finder = PhotoFinder(self.images or (self.root if self.root.is_dir() else beside / "images"))
        found = [i.path if os.path.isfile(i.path) else finder.find(i.name, path) or i.path for i in images]  # noqa: PTH113
        uses = Counter(found)
        return [replace(i, path=photo) if uses[photo] == 1 else i for i, photo in zip(images, found, strict=True)]


def _in_stored_pixels(image: LabelledImage) -> LabelledImage:
    """For an EXIF turn that keeps the photo's shape. With any other, the size in the file says which was labelled."""
    try:
        size, turn = upright(image.path)
    except UserError:  # scoring does without the photo, and training reports it
        return image
    if (turn == np.eye(2)).all() or (not turn[0, 0] and size[0] != size[1]):
        return image
    return replace(
        image, boxes=image.boxes.turned(turn.T, image.size), ignored=image.ignored.turned(turn.T, image.size)
    )


def _is_result(folder: Path) -> bool:
    """A run that the user keeps inside the set: its metrics and detections are not labels."""
    return owner(folder) not in (None, "labels", "simulate")
