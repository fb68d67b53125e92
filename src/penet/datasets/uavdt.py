"""UAVDT in its native layout: `UAV-benchmark-M/M0101/img000001.jpg`, with the text files anywhere below the root."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from penet.core.boxes import Boxes
from penet.core.errors import UserError, some
from penet.core.files import visible_files
from penet.core.images import image_size
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.datasets.source import NamedSource, Split
from penet.datasets.splits import ValShare
from penet.formats import uavdt

FRAME_SIZE = (1024, 540)
# The 20 test sequences, for a copy that lacks M_attr.
_TEST = "0203 0205 0208 0209 0403 0601 0602 0606 0701 0801 0802 1001 1004 1007 1009 1101 1301 1302 1303 1401"
_REMEDY = (
    "Download UAV-benchmark-M.zip and UAV-benchmark-MOTD_v1.0.zip from sites.google.com/view/grli-uavdt, and unpack "
    "both into data.root, so that it holds UAV-benchmark-M/M0101/img000001.jpg and "
    "UAV-benchmark-MOTD_v1.0/GT/M0101_gt_whole.txt."
)
_NONE = Boxes.of(np.zeros((0, 4)))


class Uavdt(NamedSource):
    root: UserPath | None
    stride: PositiveInt
    val_share: ValShare
    paper_chips: ClassVar[int] = 5

    def load_with_siblings(self, split: Split) -> tuple[LabelSet, LabelSet]:
        """Scoring needs no frames: a sequence that has none lasts until its last row."""
        files = visible_files(self.root, (".txt", ".jpg")) if self.root else []
        truths = {path.name[: -len("_gt_whole.txt")]: path for path in files if path.name.endswith("_gt_whole.txt")}
        if not truths:
            raise UserError(f"data.root={self.root or ''} holds no UAVDT truth files. {_REMEDY}")
        frames: dict[str, dict[int, Path]] = defaultdict(dict)
        for path in (path for path in files if re.fullmatch(r"img\d+", path.stem)):
            frames[path.parts[-3 if path.parent.name == "img1" else -2]][uavdt.frame_of(path.name)] = path
        splits, images = self._splits(sorted(truths), files), list[LabelledImage]()
        for sequence in sorted(truths):
            images += _sequence(sequence, truths[sequence], frames[sequence], splits[sequence], len(images))
        wanted = tuple(image for image in images if split in ("all", image.split))
        if not wanted:
            raise UserError(f"data.root={self.root} has no {split} sequence among {some(sorted(truths))}. {_REMEDY}")
        return LabelSet(uavdt.TAXONOMY, tuple(images)), LabelSet(uavdt.TAXONOMY, wanted)

    def load_for_training(self, split: Split) -> LabelSet:
        labels = self.load(split)
        # A frame with no rows is unlabelled, not empty.
        images = [i for i in labels.images if (uavdt.frame_of(i.name) - 1) % self.stride == 0 and len(i.boxes)]
        if missing := [image.name for image in images if not image.path.is_file()]:
            raise UserError(f"data.root={self.root} lacks the frames {some(missing)}. {_REMEDY}")
        return replace(labels, images=tuple(images))

    def _splits(self, sequences: list[str], files: list[Path]) -> dict[str, str]:
        """Val is spread evenly over the training sequences, which are numbered by place."""
        splits = {name: "test" if name[1:] in _TEST.split() else "train" for name in sequences}
        listed = (path for path in files if path.name.endswith("_attr.txt") and path.parent.name in ("train", "test"))
        splits |= {path.name.removesuffix("_attr.txt").strip(): path.parent.name for path in listed}
        training = [name for name in sequences if splits[name] == "train"]
        count = min(max(1, round(self.val_share * len(training))), len(training) - 1)
        return splits | {training[int((index + 0.5) * len(training) / count)]: "val" for index in range(count)}


def _sequence(name: str, truth: Path, frames: dict[int, Path], split: str, before: int) -> list[LabelledImage]:
    objects, ignore_file = uavdt.read_truth(truth), truth.with_name(f"{name}_gt_ignore.txt")
    ignored = uavdt.read_ignored(ignore_file) if ignore_file.exists() else {}
    size = image_size(frames[min(frames)]) if frames else FRAME_SIZE
    return [
        LabelledImage(
            id=before + number,
            name=uavdt.image_name(name, number),
            path=frames.get(number) or truth.parent / uavdt.image_name(name, number),
            size=size,
            boxes=objects.get(number, _NONE),
            ignored=ignored.get(number, _NONE),
            group=name,
            split=split,
        )
        for number in range(1, max([0, *(frames or (*objects, *ignored))]) + 1)
    ]
