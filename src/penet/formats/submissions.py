"""Detections laid out as the VisDrone and UAVDT toolkits read them."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.labelled import LabelSet
from penet.formats import uavdt, visdrone


def write_submission(protocol: str, found: LabelSet, folder: Path) -> None:
    """A file an image for `visdrone`, best first and at most 500; a file a sequence for `uavdt`."""
    folder.mkdir(parents=True)
    for name, text in (_visdrone if protocol == "visdrone" else _uavdt)(found).items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")


def _visdrone(found: LabelSet) -> dict[str, str]:
    relabel = found.taxonomy.translation(visdrone.TAXONOMY, "The detector")
    files = {PurePosixPath(i.name).stem: visdrone.to_results(relabel(i.boxes).best_first()[:500]) for i in found.images}
    if len(files) < len(found.images):
        raise UserError("A VisDrone submission has a file for each base name, but these photos repeat some.")
    return files


def _uavdt(found: LabelSet) -> dict[str, str]:
    relabel = found.taxonomy.translation(uavdt.TAXONOMY, "The detector")
    sequences: dict[str, dict[int, Boxes]] = defaultdict(dict)
    for image in found.images:
        if not re.fullmatch(r"img\d+", PurePosixPath(image.name).stem):
            raise UserError(f"A UAVDT submission needs frames named as in M0101/img000001.jpg, not {image.name}.")
        sequence = PurePosixPath(image.name).parent.name or image.path.absolute().parent.name
        sequences[sequence][uavdt.frame_of(image.name)] = relabel(image.boxes)
    return {name: uavdt.to_results(frames) for name, frames in sequences.items()}
