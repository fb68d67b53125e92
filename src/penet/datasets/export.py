"""A label set with a stored split, laid out as other tools expect it: COCO, YOLO and Pascal VOC."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from PIL import Image

from penet.core.arrays import Floats
from penet.core.images import read_image, untagged
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import threaded_map, workers
from penet.core.pixels import PADDING, whole_pixels
from penet.datasets.splits import stored_parts
from penet.formats import coco, voc, yolo


class Exporter:
    """Photos are copied under flat names, so that no tool can write to an original. The layouts share each copy."""

    def __init__(self, labels: LabelSet, root: Path, earlier: Path, is_own: bool = False) -> None:
        """`earlier` is where the last run's layouts are, whose copies may serve again.

        Photos that this run has made, as `is_own` says, are no originals and need no copy.
        """
        self._taxonomy = labels.taxonomy
        self._root = root
        self._earlier = earlier
        self._parts = stored_parts(labels)
        self._splits = labels.splits
        self._names = _flat_names(labels.images)
        self._copies = {image.id: image.path for image in labels.images if is_own}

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
            # With no ignored regions, a mark with no label in this split would count as background. Its photos are
            # left out. Where they hold most of the boxes, or are tiles that no other photo replaces, it is painted out.
            pure = [image for image in part.images if not len(self._unlabelled(image))]
            enough = 2 * sum(len(image.boxes) for image in pure) >= sum(len(image.boxes) for image in part.images)
            others = [i for i in part.images if len(self._unlabelled(i)) and (i.corner or not (enough and pure))]
            painted = dict.fromkeys(filter(self._needs_paint, others))
            self._photos((image for image in pure + others if image not in painted), folder / "images" / split)
            list(threaded_map(partial(self._paint_out, folder / "images" / split), painted, workers()))
            for image in pure + others:
                _write(folder / f"labels/{split}/{self._stem(image)}.txt", yolo.to_text(image))
        _write(folder / "data.yaml", yolo.description(self._taxonomy, list(self._parts)))

    def _unlabelled(self, image: LabelledImage) -> Floats:
        """The ignored regions of marks that belong to another split, or to none."""
        marks = image.objects[len(image.boxes) :]
        return image.ignored.xyxy[[n for n, mark in enumerate(marks) if self._splits.get(mark) != image.split]]

    def _needs_paint(self, image: LabelledImage) -> bool:
        """Not for another split's mark in a held-out photo: that teaches nothing, and a photo is slow to encode."""
        return image.split == "train" or bool(image.corner) or not self._splits.keys() >= set(image.objects)

    def _paint_out(self, folder: Path, image: LabelledImage) -> None:
        pixels = read_image(image.path)
        painted = pixels.copy()
        for x1, y1, x2, y2 in whole_pixels(self._unlabelled(image)).astype(int):
            painted[y1:y2, x1:x2] = PADDING
        for x1, y1, x2, y2 in whole_pixels(image.boxes.xyxy).astype(int):
            painted[y1:y2, x1:x2] = pixels[y1:y2, x1:x2]
        Image.fromarray(painted).save(folder / self._names[image.id], quality=95)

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
            if image.id in self._copies:
                _share(self._copies[image.id], path)
            else:
                _copy(image.path, path, self._earlier / path.relative_to(self._root))
                self._copies[image.id] = path


def _copy(photo: Path, path: Path, earlier: Path) -> None:
    """A copy is dated to its original's last change, which tells a later run that neither has changed since."""
    original = photo.stat()
    if earlier.is_file(follow_symlinks=False) and not earlier.samefile(photo):
        status = earlier.stat()
        if (status.st_size, status.st_mtime_ns) == (original.st_size, original.st_ctime_ns):
            return _share(earlier, path)
    if content := untagged(photo):  # tools differ on whether to follow an EXIF rotation
        path.write_bytes(content)
    else:
        photo.copy(path)
    with suppress(OSError):  # some network drives do not allow it
        os.utime(path, ns=(original.st_atime_ns, original.st_ctime_ns))


def _share(copy: Path, path: Path) -> None:
    try:
        path.hardlink_to(copy)
    except OSError:  # a drive that has no links
        copy.copy(path)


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
