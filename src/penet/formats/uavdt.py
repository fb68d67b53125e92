"""UAVDT's text files: one a sequence, each row starting with its frame, in any order."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from penet.core.arrays import Ints
from penet.core.boxes import Boxes, sides
from penet.core.labelled import ANY_CLASS
from penet.core.taxonomy import Taxonomy
from penet.formats.tables import Table

TAXONOMY = Taxonomy(("car", "truck", "bus"), (1, 2, 3), ("vehicles",) * 3, (True,) * 3)
_TRUTH = "frame,id,left,top,width,height,out_of_view,occlusion,category"
_RESULT = "frame,-1,left,top,width,height,score,1,-1"
_FRAMES = range(1, 100_000)


def image_name(sequence: str, frame: int) -> str:
    return f"{sequence}/img{frame:06d}.jpg"


def frame_of(name: str) -> int:
    return int(PurePosixPath(name).stem[3:])


def read_truth(path: Path) -> dict[int, Boxes]:
    """A `*_gt_whole.txt` file."""
    table = Table.read(path, "a UAVDT truth file", _TRUTH, least=9)
    return _by_frame(table, table.whole_numbers(8, "category", range(1, 4)) - 1)


def read_ignored(path: Path) -> dict[int, Boxes]:
    table = Table.read(path, "a UAVDT ignore file", _TRUTH, least=6)
    return _by_frame(table, np.full(len(table.lines), ANY_CLASS))


def read_results(path: Path) -> dict[int, Boxes]:
    """Results have no class. They count as cars."""
    table = Table.read(path, "a UAVDT result file", _RESULT, least=7)
    return _by_frame(table, np.zeros(len(table.lines), int), scored=True)


def to_results(frames: Mapping[int, Boxes]) -> str:
    return "".join(
        "{},-1,{:.2f},{:.2f},{:.2f},{:.2f},{:.5f},1,-1\n".format(frame, *row)
        for frame, boxes in sorted(frames.items())
        for row in np.column_stack([boxes.xyxy[:, :2], sides(boxes.xyxy), boxes.confidence]).tolist()
    )


def _by_frame(table: Table, labels: Ints, scored: bool = False) -> dict[int, Boxes]:
    frames = table.whole_numbers(0, "frame", _FRAMES)
    boxes, order = Boxes(table.boxes(2), labels, table.values[:, 6] if scored else None), frames.argsort(kind="stable")
    numbers, starts = np.unique(frames[order], return_index=True)
    return {frame: boxes[rows] for frame, rows in zip(numbers.tolist(), np.split(order, starts)[1:], strict=True)}
