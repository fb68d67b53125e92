"""A label set with a stored split, laid out as other tools expect it: COCO, YOLO and Pascal VOC."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from penet.core.images import untagged
from penet.core.labelled import LabelledImage, LabelSet
from penet.datasets.splits import stored_parts
from penet.formats import coco, voc, yolo


class Exporter:
    """Photos are linked, not copied, under flat names. One with an EXIF rotation is copied without it."""

    def __init__(self, labels: LabelSet, root: Path) -> None:
        self._taxonomy, self._root, self._parts = labels.taxonomy, root, stored_parts(labels)
        self._names = _flat_names(labels.images)
        self._boxes = {image.id: len(image.boxes) for image in labels.images}
        self._sources: dict[int, Path] = {}

    def write(self, formats: Iterable[str]) -> None:
        for name in formats:
            {"coco": self._coco, "yolo": self._yolo, "voc": self._voc}[name](self._root / name)

    def _coco(self, folder: Path) -> None:
        for split, part in self._parts.items():
            self._photos(part.images, folder / split)
            renamed = replace(part, images=tuple(replace(image, name=self._names[image.id]) for image in part.images))
            _write(folder / f"annotations/instances_{split}.json", json.dumps(coco.to_dict(renamed)))

    def _yolo(self, folder: Path) -> None:
        for split, part in self._parts.items():
            # With no ignored regions, another split's object would count as background. Such photos are left out,
            # except on a site so compact that they hold most of the boxes.
            pure = [image for image in part.images if len(image.boxes) == self._boxes[image.id]]
            enough = 2 * sum(len(image.boxes) for image in pure) >= sum(len(image.boxes) for image in part.images)
            images = pure if enough and pure else part.images
            self._photos(images, folder / "images" / split)
            for image in images:
                _write(folder / f"labels/{split}/{self._stem(image)}.txt", yolo.to_text(image))
        _write(folder / "data.yaml", yolo.description(self._taxonomy, list(self._parts)))

    def _voc(self, folder: Path) -> None:
        for split, part in self._parts.items():
            self._photos(part.images, folder / "JPEGImages")
            for image in part.images:
                xml = voc.to_xml(image, self._names[image.id], self._taxonomy)
                _write(folder / f"Annotations/{self._stem(image)}.xml", xml)
            _write(folder / f"ImageSets/Main/{split}.txt", "".join(f"{self._stem(image)}\n" for image in part.images))

    def _stem(self, image: LabelledImage) -> str:
        return self._names[image.id].rpartition(".")[0]

    def _photos(self, images: Iterable[LabelledImage], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for image in images:
            path = folder / self._names[image.id]
            if image.id not in self._sources:
                if copy := untagged(image.path):
                    path.write_bytes(copy)
                    self._sources[image.id] = path
                    continue
                self._sources[image.id] = image.path.absolute()
            source = self._sources[image.id]
            try:
                path.symlink_to(os.path.relpath(source, folder) if source.is_relative_to(self._root) else source)
            except OSError:  # a drive that has no links
                shutil.copyfile(source, path)


def _write(path: Path, text: str) -> None:
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True)
    path.write_text(text, encoding="utf-8")


def _flat_names(images: Iterable[LabelledImage]) -> dict[int, str]:
    """No folders or spaces, no stem twice, and `.jpg` for every JPEG: VOC's readers assume all of these."""
    names, seen = {}, Counter[str]()
    for image in images:
        path = PurePosixPath(image.name)
        stem = re.sub(r"[/\s]", "_", str(path.with_suffix("")))
        seen[stem.casefold()] += 1
        stem += f"~{image.id}" if seen[stem.casefold()] > 1 else ""
        names[image.id] = stem + path.suffix.lower().replace("jpeg", "jpg")
    return names
